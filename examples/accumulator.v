// A running sum of signed samples that stops at the ends of its range.
module accumulator #(parameter WIDTH = 6) (
  input clk,
  input clear,
  input signed [3:0] sample,
  output signed [WIDTH-1:0] total
);
  localparam MOST = 2 ** (WIDTH - 1) - 1, LEAST = -MOST - 1;
  reg signed [WIDTH-1:0] held = 0;
  wire signed [WIDTH:0] sum = held + sample;

  assign total = sum > MOST ? MOST : sum < LEAST ? LEAST : sum;
  always @(posedge clk) held <= clear ? 0 : total;
endmodule
