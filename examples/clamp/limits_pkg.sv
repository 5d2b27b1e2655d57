package limits_pkg;
  typedef logic signed [3:0] sample_t;

  function automatic sample_t clamped(sample_t value, sample_t most);
    if (value > most) return most;
    return value < -most ? -most : value;
  endfunction
endpackage
