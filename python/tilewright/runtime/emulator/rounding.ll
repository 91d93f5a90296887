; Conversions that a GPU has instructions for, and that LLVM calls a library for on a CPU.

define bfloat @__truncsfbf2(float %x) noinline {
  %bits = bitcast float %x to i32
  %kept = lshr i32 %bits, 16
  %odd = and i32 %kept, 1
  %bias = add i32 %odd, 32767
  %biased = add i32 %bits, %bias
  %rounded = lshr i32 %biased, 16
  %is_nan = fcmp uno float %x, 0.0
  %chosen = select i1 %is_nan, i32 32767, i32 %rounded
  %short = trunc i32 %chosen to i16
  %result = bitcast i16 %short to bfloat
  ret bfloat %result
}

define bfloat @__truncdfbf2(double %x) {
  %single = call float @round_to_odd(double %x)
  %result = call bfloat @__truncsfbf2(float %single)
  ret bfloat %result
}

define half @__truncdfhf2(double %x) {
  %single = call float @round_to_odd(double %x)
  %result = fptrunc float %single to half
  ret half %result
}

; Rounding this again gives what rounding once would.
define internal float @round_to_odd(double %x) noinline {
  %bits = bitcast double %x to i64
  %lost = and i64 %bits, u0x1FFFFFFF
  %carried = add i64 %lost, u0x1FFFFFFF
  %sticky = or i64 %bits, %carried
  %kept = and i64 %sticky, u0xFFFFFFFFE0000000
  %odd = bitcast i64 %kept to double
  %result = fptrunc double %odd to float
  ret float %result
}
