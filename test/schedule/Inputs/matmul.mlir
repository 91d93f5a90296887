// C = A @ B
!a = tensor<12x20xf32>
!b = tensor<20x16xf32>
!c = tensor<12x16xf32>
func.func @main(%A: !a {tw.name = "A"}, %B: !b {tw.name = "B"}) -> !c {
  %C = "loop.block"() ({
  ^bb0(%i: index, %j: index, %k: index, %sum: f32):
    %a = "loop.load"(%A, %i, %k) : (!a, index, index) -> f32
    %b = "loop.load"(%B, %k, %j) : (!b, index, index) -> f32
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %sum, %product : f32
    vector.yield %next : f32
  }) {name = "C", axes = ["i", "j", "k"], reduce = [20], init = 0.0 : f32} : () -> !c
  return %C : !c
}
