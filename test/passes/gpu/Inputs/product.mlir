module attributes {tw.version = 1 : i64} {
  func.func @main(%arg0: tensor<?x256xf16, ["n"]> {tw.name = "A"}, %arg1: tensor<256x64xf16> {tw.name = "B"}) -> (tensor<?x64xf32, ["n"]> {tw.name = "C"}) {
    %0 = "loop.block"() ({
    ^bb0(%arg2: index, %arg3: index, %arg4: index, %arg5: f32):
      %1 = "loop.load"(%arg0, %arg2, %arg4) : (tensor<?x256xf16, ["n"]>, index, index) -> f16
      %2 = arith.extf %1 : f16 to f32
      %3 = "loop.load"(%arg1, %arg4, %arg3) : (tensor<256x64xf16>, index, index) -> f16
      %4 = arith.extf %3 : f16 to f32
      %5 = arith.mulf %2, %4 fastmath<contract> : f32
      %6 = arith.addf %arg5, %5 fastmath<contract> : f32
      vector.yield %6 : f32
    }) {axes = ["i", "j", "k"], init = 0.000000e+00 : f32, name = "C", reduce = [256]} : () -> tensor<?x64xf32, ["n"]>
    return %0 : tensor<?x64xf32, ["n"]>
  }
}
