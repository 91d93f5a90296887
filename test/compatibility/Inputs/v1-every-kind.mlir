module attributes {tw.version = 1 : i64} {
  "graph.type"() {constructors = ["Nil", "Cons"], fields = [tuple<>, tuple<tensor<f32>, !graph.data<"List[float32()]">>], form = "list", name = "List[float32()]"} : () -> ()
  "graph.type"() {constructors = ["Nil", "Cons"], fields = [tuple<>, tuple<!graph.data<"Term">, !graph.data<"List[Term]">>], form = "list", name = "List[Term]"} : () -> ()
  "graph.type"() {constructors = ["Number", "Sum"], fields = [tuple<tensor<f32>>, tuple<!graph.data<"Term">, !graph.data<"Term">>], name = "Term"} : () -> ()
  func.func @evaluate(%arg0: !graph.data<"Term"> {tw.name = "term"}) -> tensor<f32> {
    %0 = "graph.is"(%arg0) {constructor = "Number"} : (!graph.data<"Term">) -> tensor<i1>
    %1 = "graph.if"(%0) ({
      %2 = "graph.fields"(%arg0) {constructor = "Number"} : (!graph.data<"Term">) -> tuple<tensor<f32>>
      %3 = "graph.get"(%2) {index = 0 : i64} : (tuple<tensor<f32>>) -> tensor<f32>
      vector.yield %3 : tensor<f32>
    }, {
      %2 = "graph.fields"(%arg0) {constructor = "Sum"} : (!graph.data<"Term">) -> tuple<!graph.data<"Term">, !graph.data<"Term">>
      %3 = "graph.get"(%2) {index = 0 : i64} : (tuple<!graph.data<"Term">, !graph.data<"Term">>) -> !graph.data<"Term">
      %4 = "graph.get"(%2) {index = 1 : i64} : (tuple<!graph.data<"Term">, !graph.data<"Term">>) -> !graph.data<"Term">
      %5 = builtin.unrealized_conversion_cast %3 : !graph.data<"Term"> to tuple<!graph.data<"Term">>
      %6 = "graph.call"(%5) {callee = @evaluate} : (tuple<!graph.data<"Term">>) -> tensor<f32>
      %7 = builtin.unrealized_conversion_cast %4 : !graph.data<"Term"> to tuple<!graph.data<"Term">>
      %8 = "graph.call"(%7) {callee = @evaluate} : (tuple<!graph.data<"Term">>) -> tensor<f32>
      %9 = "graph.add"(%6, %8) : (tensor<f32>, tensor<f32>) -> tensor<f32>
      vector.yield %9 : tensor<f32>
    }) : (tensor<i1>) -> tensor<f32>
    return %1 : tensor<f32>
  }
  func.func @main(%arg0: tensor<?x8xf32, ["n"]> {tw.name = "x"}, %arg1: tensor<?xi64, ["k"]> {tw.name = "ids"}, %arg2: !graph.data<"List[Term]"> {tw.name = "terms"}, %arg3: (tensor<f32>) -> tensor<f32> {tw.name = "scale"}, %arg4: tensor<?xi64, ["room"]> {tw.name = "log"}) -> (tensor<?x5xf32, ["k"]>, !graph.data<"List[float32()]">, !graph.shape<["k + 2*n"]>, tensor<i64>) {
    %0 = "graph.weight"() {key = "w897d1431fa28763a4be27f86"} : () -> tensor<8x5xf32>
    %1 = "graph.matmul"(%arg0, %0) : (tensor<?x8xf32, ["n"]>, tensor<8x5xf32>) -> tensor<?x5xf32, ["n"]>
    %2 = "graph.take"(%1, %arg1) {axis = 0 : i64} : (tensor<?x5xf32, ["n"]>, tensor<?xi64, ["k"]>) -> tensor<?x5xf32, ["k"]>
    %3 = builtin.unrealized_conversion_cast %2 : tensor<?x5xf32, ["k"]> to tuple<tensor<?x5xf32, ["k"]>>
    %4 = "graph.call_extern"(%3) {name = "halve"} : (tuple<tensor<?x5xf32, ["k"]>>) -> tensor<?x5xf32, ["k"]>
    %5 = "graph.slice"(%arg0) {sizes = [1, 1], starts = [2, 0], steps = [1, 1]} : (tensor<?x8xf32, ["n"]>) -> tensor<1x1xf32>
    %6 = "graph.reshape"(%5) {shape = []} : (tensor<1x1xf32>) -> tensor<f32>
    %7 = "graph.subtract"(%4, %6) : (tensor<?x5xf32, ["k"]>, tensor<f32>) -> tensor<?x5xf32, ["k"]>
    %8 = "graph.lambda"() ({
    ^bb0(%arg5: (!graph.data<"Term">) -> tensor<f32>, %arg6: !graph.data<"Term">):
      %24 = builtin.unrealized_conversion_cast %arg6 : !graph.data<"Term"> to tuple<!graph.data<"Term">>
      %25 = "graph.call"(%24) {callee = @evaluate} : (tuple<!graph.data<"Term">>) -> tensor<f32>
      %26 = builtin.unrealized_conversion_cast %25 : tensor<f32> to tuple<tensor<f32>>
      %27 = "graph.invoke"(%arg3, %26) : ((tensor<f32>) -> tensor<f32>, tuple<tensor<f32>>) -> tensor<f32>
      vector.yield %27 : tensor<f32>
    }) : () -> ((!graph.data<"Term">) -> tensor<f32>)
    %9 = builtin.unrealized_conversion_cast to tuple<>
    %10 = "graph.construct"(%9) {constructor = "Nil"} : (tuple<>) -> !graph.data<"List[float32()]">
    %11 = builtin.unrealized_conversion_cast %10, %arg2 : !graph.data<"List[float32()]">, !graph.data<"List[Term]"> to tuple<!graph.data<"List[float32()]">, !graph.data<"List[Term]">>
    %12 = "graph.while"(%11) ({
    ^bb0(%arg5: tuple<!graph.data<"List[float32()]">, !graph.data<"List[Term]">>):
      %24 = "graph.get"(%arg5) {index = 1 : i64} : (tuple<!graph.data<"List[float32()]">, !graph.data<"List[Term]">>) -> !graph.data<"List[Term]">
      %25 = "graph.is"(%24) {constructor = "Cons"} : (!graph.data<"List[Term]">) -> tensor<i1>
      vector.yield %25 : tensor<i1>
    }, {
    ^bb0(%arg5: tuple<!graph.data<"List[float32()]">, !graph.data<"List[Term]">>):
      %24 = "graph.get"(%arg5) {index = 0 : i64} : (tuple<!graph.data<"List[float32()]">, !graph.data<"List[Term]">>) -> !graph.data<"List[float32()]">
      %25 = "graph.get"(%arg5) {index = 1 : i64} : (tuple<!graph.data<"List[float32()]">, !graph.data<"List[Term]">>) -> !graph.data<"List[Term]">
      %26 = "graph.fields"(%25) {constructor = "Cons"} : (!graph.data<"List[Term]">) -> tuple<!graph.data<"Term">, !graph.data<"List[Term]">>
      %27 = "graph.get"(%26) {index = 0 : i64} : (tuple<!graph.data<"Term">, !graph.data<"List[Term]">>) -> !graph.data<"Term">
      %28 = builtin.unrealized_conversion_cast %27 : !graph.data<"Term"> to tuple<!graph.data<"Term">>
      %29 = "graph.invoke"(%8, %28) : ((!graph.data<"Term">) -> tensor<f32>, tuple<!graph.data<"Term">>) -> tensor<f32>
      %30 = builtin.unrealized_conversion_cast %29, %24 : tensor<f32>, !graph.data<"List[float32()]"> to tuple<tensor<f32>, !graph.data<"List[float32()]">>
      %31 = "graph.construct"(%30) {constructor = "Cons"} : (tuple<tensor<f32>, !graph.data<"List[float32()]">>) -> !graph.data<"List[float32()]">
      %32 = "graph.get"(%26) {index = 1 : i64} : (tuple<!graph.data<"Term">, !graph.data<"List[Term]">>) -> !graph.data<"List[Term]">
      %33 = builtin.unrealized_conversion_cast %31, %32 : !graph.data<"List[float32()]">, !graph.data<"List[Term]"> to tuple<!graph.data<"List[float32()]">, !graph.data<"List[Term]">>
      vector.yield %33 : tuple<!graph.data<"List[float32()]">, !graph.data<"List[Term]">>
    }) : (tuple<!graph.data<"List[float32()]">, !graph.data<"List[Term]">>) -> tuple<!graph.data<"List[float32()]">, !graph.data<"List[Term]">>
    %13 = "graph.get"(%12) {index = 0 : i64} : (tuple<!graph.data<"List[float32()]">, !graph.data<"List[Term]">>) -> !graph.data<"List[float32()]">
    %14 = builtin.unrealized_conversion_cast to tuple<>
    %15 = "graph.construct"(%14) {constructor = "Nil"} : (tuple<>) -> !graph.data<"List[float32()]">
    %16 = builtin.unrealized_conversion_cast %15, %13 : !graph.data<"List[float32()]">, !graph.data<"List[float32()]"> to tuple<!graph.data<"List[float32()]">, !graph.data<"List[float32()]">>
    %17 = "graph.while"(%16) ({
    ^bb0(%arg5: tuple<!graph.data<"List[float32()]">, !graph.data<"List[float32()]">>):
      %24 = "graph.get"(%arg5) {index = 1 : i64} : (tuple<!graph.data<"List[float32()]">, !graph.data<"List[float32()]">>) -> !graph.data<"List[float32()]">
      %25 = "graph.is"(%24) {constructor = "Cons"} : (!graph.data<"List[float32()]">) -> tensor<i1>
      vector.yield %25 : tensor<i1>
    }, {
    ^bb0(%arg5: tuple<!graph.data<"List[float32()]">, !graph.data<"List[float32()]">>):
      %24 = "graph.get"(%arg5) {index = 0 : i64} : (tuple<!graph.data<"List[float32()]">, !graph.data<"List[float32()]">>) -> !graph.data<"List[float32()]">
      %25 = "graph.get"(%arg5) {index = 1 : i64} : (tuple<!graph.data<"List[float32()]">, !graph.data<"List[float32()]">>) -> !graph.data<"List[float32()]">
      %26 = "graph.fields"(%25) {constructor = "Cons"} : (!graph.data<"List[float32()]">) -> tuple<tensor<f32>, !graph.data<"List[float32()]">>
      %27 = "graph.get"(%26) {index = 0 : i64} : (tuple<tensor<f32>, !graph.data<"List[float32()]">>) -> tensor<f32>
      %28 = builtin.unrealized_conversion_cast %27, %24 : tensor<f32>, !graph.data<"List[float32()]"> to tuple<tensor<f32>, !graph.data<"List[float32()]">>
      %29 = "graph.construct"(%28) {constructor = "Cons"} : (tuple<tensor<f32>, !graph.data<"List[float32()]">>) -> !graph.data<"List[float32()]">
      %30 = "graph.get"(%26) {index = 1 : i64} : (tuple<tensor<f32>, !graph.data<"List[float32()]">>) -> !graph.data<"List[float32()]">
      %31 = builtin.unrealized_conversion_cast %29, %30 : !graph.data<"List[float32()]">, !graph.data<"List[float32()]"> to tuple<!graph.data<"List[float32()]">, !graph.data<"List[float32()]">>
      vector.yield %31 : tuple<!graph.data<"List[float32()]">, !graph.data<"List[float32()]">>
    }) : (tuple<!graph.data<"List[float32()]">, !graph.data<"List[float32()]">>) -> tuple<!graph.data<"List[float32()]">, !graph.data<"List[float32()]">>
    %18 = "graph.get"(%17) {index = 0 : i64} : (tuple<!graph.data<"List[float32()]">, !graph.data<"List[float32()]">>) -> !graph.data<"List[float32()]">
    %19 = "graph.shape"() : () -> !graph.shape<["k + 2*n"]>
    %20 = "graph.shape"() : () -> !graph.shape<[0]>
    %21 = "graph.write"(%arg4, %arg1, %20) : (tensor<?xi64, ["room"]>, tensor<?xi64, ["k"]>, !graph.shape<[0]>) -> tensor<?xi64, ["room"]>
    %22 = "graph.reduce_sum"(%21) {axes = [0]} : (tensor<?xi64, ["room"]>) -> tensor<1xi64>
    %23 = "graph.reshape"(%22) {shape = []} : (tensor<1xi64>) -> tensor<i64>
    return %7, %18, %19, %23 : tensor<?x5xf32, ["k"]>, !graph.data<"List[float32()]">, !graph.shape<["k + 2*n"]>, tensor<i64>
  }
}
{-#
  external_resources: {
    tilewright: {
      w897d1431fa28763a4be27f86: "0000c0be000080be000000be000000000000003e0000803e0000c03e0000c0be000080be000000be000000000000003e0000803e0000c03e0000c0be000080be000000be000000000000003e0000803e0000c03e0000c0be000080be000000be000000000000003e0000803e0000c03e0000c0be000080be000000be000000000000003e0000803e0000c03e0000c0be000080be000000be000000000000003e"
    }
  }
#-}
