// Holds a sample MARGIN short of the limit on either side.
`include "limit.svh"

module clamp import limits_pkg::*; (input sample_t x, output sample_t y);
  assign y = clamped(x, `LIMIT - `MARGIN);
endmodule
