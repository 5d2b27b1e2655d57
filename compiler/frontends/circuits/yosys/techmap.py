"""Verilog that Yosys uses, before its own, to turn word-level cells into gates."""

_RIPPLE = r"""
(* techmap_celltype = "$lcu" *)
module _50_ripple (P, G, CI, CO);
  parameter WIDTH = 2;
  input [WIDTH-1:0] P, G;
  input CI;
  output [WIDTH-1:0] CO;
  wire [WIDTH:0] carries = {CO, CI};
  assign CO = G | P & carries[WIDTH-1:0];
endmodule
"""
"""A ripple-carry chain, in place of Yosys's carry lookahead, which saves depth and costs gates."""

_POWER = r"""
(* techmap_celltype = "$pow" *)
module _50_power (A, B, Y);
  parameter A_SIGNED = 0, B_SIGNED = 0, A_WIDTH = 1, B_WIDTH = 1, Y_WIDTH = 1;
  parameter [B_WIDTH-1:0] _TECHMAP_CONSTMSK_B_ = 0, _TECHMAP_CONSTVAL_B_ = 0;
  localparam [B_WIDTH-1:0] POSSIBLE = ~_TECHMAP_CONSTMSK_B_ | _TECHMAP_CONSTVAL_B_ & _TECHMAP_CONSTMSK_B_;
  input [A_WIDTH-1:0] A;
  input [B_WIDTH-1:0] B;
  output reg [Y_WIDTH-1:0] Y;
  wire _TECHMAP_FAIL_ = B_SIGNED && POSSIBLE[B_WIDTH-1];
  wire [1023:0] _TECHMAP_DO_ = "proc; clean";
  reg [Y_WIDTH-1:0] square;
  integer i;
  always @* begin
    Y = 1;
    square = {{Y_WIDTH{A_SIGNED && A[A_WIDTH-1]}}, A};
    for (i = 0; i < B_WIDTH; i = i + 1) begin
      if (POSSIBLE[i]) Y = B[i] ? Y * square : Y;
      square = square * square;
    end
  end
endmodule
"""
"""A power by repeated squaring, if the exponent cannot be negative. Yosys has no gates for a power."""

RULES = _RIPPLE + _POWER
