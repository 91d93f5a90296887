// RUN: tilewright-opt %s -o %t
// RUN: tilewright-opt %t | diff %t -
// RUN: FileCheck %s < %t

!t = tensor<4xf32>
!n = tensor<?xf32, ["n"]>
!flag = tensor<i1>
!box = !graph.data<"Box">
!fn = (!n) -> !n

// CHECK: "graph.type"() {constructors = ["Empty", "Full"], fields = [tuple<>, tuple<tensor<4xf32>>], name = "Box"}
"graph.type"() {name = "Box", constructors = ["Empty", "Full"], fields = [tuple<>, tuple<!t>]} : () -> ()

// CHECK-LABEL: @values
func.func @values(%x: !n, %count: tensor<i64>) -> !t {
  %pair = builtin.unrealized_conversion_cast %x, %count : !n, tensor<i64> to tuple<!n, tensor<i64>>
  // CHECK: "graph.get"(%0) {index = 0 : i64}
  %first = "graph.get"(%pair) {index = 0} : (tuple<!n, tensor<i64>>) -> !n
  // CHECK: "graph.shape"() : () -> !graph.shape<["2*n", 4]>
  %shape = "graph.shape"() : () -> !graph.shape<["n + n", 4]>
  // CHECK: "graph.tensor_to_shape"(%arg1)
  %read = "graph.tensor_to_shape"(%count) : (tensor<i64>) -> !graph.shape<["k"]>
  // CHECK: "graph.dataflow"
  %out = "graph.dataflow"() ({
    // CHECK-NEXT: "graph.match_shape"(%1)
    %four = "graph.match_shape"(%first) : (!n) -> !t
    vector.yield %four : !t
  }) : () -> !t
  return %out : !t
}

// CHECK-LABEL: @regions
func.func @regions(%x: !n, %c: !flag) -> !fn {
  // CHECK: "graph.if"(%arg1)
  %0 = "graph.if"(%c) ({ vector.yield %x : !n }, { vector.yield %x : !n }) : (!flag) -> !n
  // CHECK: "graph.while"(%0)
  %1 = "graph.while"(%0) ({
  ^bb0(%state: !n):
    vector.yield %c : !flag
  }, {
  ^bb0(%state: !n):
    vector.yield %state : !n
  }) : (!n) -> !n
  // CHECK: "graph.lambda"
  %2 = "graph.lambda"() ({
  ^bb0(%self: !fn, %y: !n):
    vector.yield %1 : !n
  }) : () -> !fn
  return %2 : !fn
}

// CHECK-LABEL: @calls
func.func @calls(%args: tuple<!n>, %c: !flag) {
  // CHECK-NEXT: "graph.call"(%arg0) {callee = @same}
  %0 = "graph.call"(%args) {callee = @same} : (tuple<!n>) -> !n
  // CHECK-NEXT: "graph.branch"(%arg1, %arg0) {otherwise = @same, then = @same}
  %1 = "graph.branch"(%c, %args) {then = @same, otherwise = @same} : (!flag, tuple<!n>) -> !n
  // CHECK-NEXT: "graph.closure"(%arg0) {callee = @code}
  %2 = "graph.closure"(%args) {callee = @code} : (tuple<!n>) -> !fn
  // CHECK-NEXT: "graph.invoke"(%2, %arg0)
  %3 = "graph.invoke"(%2, %args) : (!fn, tuple<!n>) -> !n
  // CHECK-NEXT: "graph.call_dps"(%arg0) {callee = @double}
  %4 = "graph.call_dps"(%args) {callee = @double} : (tuple<!n>) -> !n
  // CHECK-NEXT: "graph.call_extern"(%arg0) {impure, name = "log"}
  %5 = "graph.call_extern"(%args) {name = "log", impure} : (tuple<!n>) -> tuple<>
  return
}

// CHECK-LABEL: @data
func.func @data(%fields: tuple<!t>) {
  // CHECK-NEXT: "graph.construct"(%arg0) {constructor = "Full"} : (tuple<tensor<4xf32>>) -> !graph.data<"Box">
  %0 = "graph.construct"(%fields) {constructor = "Full"} : (tuple<!t>) -> !box
  // CHECK-NEXT: "graph.is"(%0) {constructor = "Empty"}
  %1 = "graph.is"(%0) {constructor = "Empty"} : (!box) -> !flag
  // CHECK-NEXT: "graph.fields"(%0) {constructor = "Full"}
  %2 = "graph.fields"(%0) {constructor = "Full"} : (!box) -> tuple<!t>
  return
}

// CHECK-LABEL: @memory
func.func @memory(%x: !n) {
  // CHECK-NEXT: "graph.alloc"
  %0 = "graph.alloc"() : () -> !n
  %1 = builtin.unrealized_conversion_cast %x, %0 : !n, !n to tuple<!n, !n>
  // CHECK: "graph.launch"(%1) {callee = @double, sizes = ["n"]}
  "graph.launch"(%1) {callee = @double, sizes = ["n"]} : (tuple<!n, !n>) -> ()
  // CHECK-NEXT: "graph.launch_extern"(%1) {inputs = 1 : i64, name = "copy"}
  "graph.launch_extern"(%1) {name = "copy", inputs = 1} : (tuple<!n, !n>) -> ()
  return
}

func.func private @same(%x: !n) -> !n {
  return %x : !n
}

func.func private @code(%self: !fn, %captures: tuple<!n>, %x: !n) -> !n {
  return %x : !n
}

func.func private @double(%x: !n) -> !n {
  %0 = "loop.block"() ({
  ^bb0(%i: index):
    %element = "loop.load"(%x, %i) : (!n, index) -> f32
    %twice = arith.addf %element, %element : f32
    vector.yield %twice : f32
  }) {name = "double"} : () -> !n
  return %0 : !n
}
