module attributes {tw.version = 1 : i64} {
  func.func @main(%arg0: tensor<8x256xf32> {tw.name = "A"}) -> (tensor<8xf32> {tw.name = "S"}) {
    %0 = "loop.block"() ({
    ^bb0(%arg1: index, %arg2: index, %arg3: f32):
      %1 = "loop.load"(%arg0, %arg1, %arg2) : (tensor<8x256xf32>, index, index) -> f32
      %2 = arith.addf %arg3, %1 : f32
      vector.yield %2 : f32
    }) {axes = ["i", "k"], init = 0.000000e+00 : f32, name = "S", reduce = [256]} : () -> tensor<8xf32>
    return %0 : tensor<8xf32>
  }
}
