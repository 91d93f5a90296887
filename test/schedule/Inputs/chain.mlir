// B = A * A; C = -B
!t = tensor<12x16xf32>
func.func @main(%A: !t {tw.name = "A"}) -> !t {
  %B = "loop.block"() ({
  ^bb0(%i: index, %j: index):
    %a = "loop.load"(%A, %i, %j) : (!t, index, index) -> f32
    %square = arith.mulf %a, %a : f32
    vector.yield %square : f32
  }) {name = "B", axes = ["i", "j"]} : () -> !t
  %C = "loop.block"() ({
  ^bb0(%i: index, %j: index):
    %b = "loop.load"(%B, %i, %j) : (!t, index, index) -> f32
    %negated = arith.negf %b : f32
    vector.yield %negated : f32
  }) {name = "C", axes = ["i", "j"]} : () -> !t
  return %C : !t
}
