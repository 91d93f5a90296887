module attributes {tw.version = 1 : i64} {
  func.func @main(%arg0: tensor<12x8xf32> {tw.name = "A"}, %arg1: tensor<8x16xf32> {tw.name = "B"}) -> (tensor<12x16xf32> {tw.name = "F"}) {
    %0 = "loop.block"() ({
    ^bb0(%arg2: index, %arg3: index):
      %5 = "loop.load"(%arg0, %arg2, %arg3) : (tensor<12x8xf32>, index, index) -> f32
      %cst = arith.constant 2.000000e+00 : f32
      %6 = arith.mulf %5, %cst : f32
      vector.yield %6 : f32
    }) {axes = ["i", "j"], name = "S"} : () -> tensor<12x8xf32>
    %1 = "loop.block"() ({
    ^bb0(%arg2: index, %arg3: index, %arg4: index, %arg5: f32):
      %5 = "loop.load"(%0, %arg2, %arg4) : (tensor<12x8xf32>, index, index) -> f32
      %6 = "loop.load"(%arg1, %arg4, %arg3) : (tensor<8x16xf32>, index, index) -> f32
      %7 = arith.mulf %5, %6 fastmath<contract> : f32
      %8 = arith.addf %arg5, %7 fastmath<contract> : f32
      vector.yield %8 : f32
    }) {axes = ["i", "j", "k"], init = 0.000000e+00 : f32, name = "C", reduce = [8]} : () -> tensor<12x16xf32>
    %2 = "loop.block"() ({
    ^bb0(%arg2: index, %arg3: index):
      %5 = "loop.load"(%1, %arg2, %arg3) : (tensor<12x16xf32>, index, index) -> f32
      %cst = arith.constant 0.000000e+00 : f32
      %6 = arith.maximumf %5, %cst fastmath<nsz> : f32
      vector.yield %6 : f32
    }) {axes = ["i", "j"], name = "D"} : () -> tensor<12x16xf32>
    %3 = "loop.block"() ({
    ^bb0(%arg2: index, %arg3: index):
      %5 = "loop.load"(%2, %arg2, %arg3) : (tensor<12x16xf32>, index, index) -> f32
      %cst = arith.constant 1.000000e+00 : f32
      %6 = arith.addf %5, %cst : f32
      vector.yield %6 : f32
    }) {axes = ["i", "j"], name = "E"} : () -> tensor<12x16xf32>
    %4 = "loop.block"() ({
    ^bb0(%arg2: index, %arg3: index):
      %5 = "loop.load"(%3, %arg2, %arg3) : (tensor<12x16xf32>, index, index) -> f32
      %cst = arith.constant 3.000000e+00 : f32
      %6 = arith.mulf %5, %cst : f32
      vector.yield %6 : f32
    }) {axes = ["i", "j"], name = "F"} : () -> tensor<12x16xf32>
    return %4 : tensor<12x16xf32>
  }
}
