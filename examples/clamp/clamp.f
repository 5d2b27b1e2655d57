+incdir+include
+define+MARGIN=1
limits_pkg.sv
clamp.sv
