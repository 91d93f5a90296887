// RUN: tilewright-opt --split-input-file --verify-diagnostics %s

func.func @f(%x: tensor<f32>) {
  // expected-error @below {{expected a tuple of values, not float32()}}
  %0 = "graph.get"(%x) {index = 0} : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f(%t: tuple<tensor<f32>>) {
  // expected-error @below {{a tuple of 1 has no element 1}}
  %0 = "graph.get"(%t) {index = 1} : (tuple<tensor<f32>>) -> tensor<f32>
  return
}

// -----

func.func @f(%t: tuple<tensor<f32>>) {
  // expected-error @below {{element 0 is a float32()}}
  %0 = "graph.get"(%t) {index = 0} : (tuple<tensor<f32>>) -> tensor<i64>
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error @below {{these values make a tuple<tensor<f32>>}}
  %0 = builtin.unrealized_conversion_cast %x : tensor<f32> to tuple<>
  return
}

// -----

func.func @f() {
  // expected-error @below {{graph.shape gives a !graph.shape}}
  %0 = "graph.shape"() : () -> tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{a float32(4) can never match float32(5)}}
  %0 = "graph.match_shape"(%x) : (tensor<4xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @f(%x: tensor<i64>) {
  // expected-error @below {{is not one int64 for each size of}}
  %0 = "graph.tensor_to_shape"(%x) : (tensor<i64>) -> !graph.shape<["n", "m"]>
  return
}

// -----

func.func @f() {
  // expected-error @below {{each region of graph.dataflow must yield one value}}
  %0 = "graph.dataflow"() ({
    vector.yield
  }) : () -> tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error @below {{graph.dataflow gives just what it yields}}
  %0 = "graph.dataflow"() ({
    vector.yield %x : tensor<f32>
  }) : () -> tensor<i64>
  return
}

// -----

func.func @f(%c: tensor<i1>) {
  %0 = "graph.dataflow"() ({
    // expected-error @below {{graph.if can't stand in a dataflow block}}
    %1 = "graph.if"(%c) ({ vector.yield %c : tensor<i1> }, { vector.yield %c : tensor<i1> }) : (tensor<i1>) -> tensor<i1>
    vector.yield %1 : tensor<i1>
  }) : () -> tensor<i1>
  return
}

// -----

func.func @f(%t: tuple<>) {
  %0 = "graph.dataflow"() ({
    // expected-error @below {{must be pure, but this may call the impure "log"}}
    %1 = "graph.call"(%t) {callee = @noisy} : (tuple<>) -> tuple<>
    vector.yield %1 : tuple<>
  }) : () -> tuple<>
  return
}

func.func @noisy() {
  %t = builtin.unrealized_conversion_cast to tuple<>
  %0 = "graph.call_extern"(%t) {name = "log", impure} : (tuple<>) -> tuple<>
  return
}

// -----

// A value escapes its dataflow block.

func.func @f(%x: tensor<f32>) {
  %0 = "graph.dataflow"() ({
    %inner = "graph.exp"(%x) : (tensor<f32>) -> tensor<f32>
    vector.yield %x : tensor<f32>
  }) : () -> tensor<f32>
  // expected-error @below {{use of undeclared SSA value}}
  %1 = "graph.exp"(%inner) : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<f32>, %c: tensor<i1>) {
  // expected-error @below {{a condition must be bool(), not float32()}}
  %0 = "graph.if"(%x) ({
    vector.yield %x : tensor<f32>
  }, {
    vector.yield %x : tensor<f32>
  }) : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<f32>, %c: tensor<i1>) {
  // expected-error @below {{each branch must be () -> float32(), not () -> bool()}}
  %0 = "graph.if"(%c) ({
    vector.yield %x : tensor<f32>
  }, {
    vector.yield %c : tensor<i1>
  }) : (tensor<i1>) -> tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<f32>, %c: tensor<i1>) {
  // expected-error @below {{both regions must take the state}}
  %0 = "graph.while"(%x) ({
    vector.yield %c : tensor<i1>
  }, {
  ^bb0(%s: tensor<f32>):
    vector.yield %s : tensor<f32>
  }) : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<f32>, %c: tensor<i1>) {
  // expected-error @below {{a condition must be bool(), not float32()}}
  %0 = "graph.while"(%x) ({
  ^bb0(%s: tensor<f32>):
    vector.yield %s : tensor<f32>
  }, {
  ^bb0(%s: tensor<f32>):
    vector.yield %s : tensor<f32>
  }) : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<f32>, %c: tensor<i1>) {
  // expected-error @below {{the state of the loop must be float32(), not bool()}}
  %0 = "graph.while"(%x) ({
  ^bb0(%s: tensor<f32>):
    vector.yield %c : tensor<i1>
  }, {
  ^bb0(%s: tensor<f32>):
    vector.yield %c : tensor<i1>
  }) : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<f32>, %c: tensor<i1>) {
  // expected-error @below {{a lambda's first argument must be itself}}
  %0 = "graph.lambda"() ({
    vector.yield %x : tensor<f32>
  }) : () -> (() -> tensor<f32>)
  return
}

// -----

func.func @f(%x: tensor<f32>, %c: tensor<i1>) {
  // expected-error @below {{a lambda must be () -> bool(), not () -> float32()}}
  %0 = "graph.lambda"() ({
  ^bb0(%self: () -> tensor<f32>):
    vector.yield %c : tensor<i1>
  }) : () -> (() -> tensor<f32>)
  return
}

// -----

func.func @f(%x: tensor<f32>, %t: tuple<tensor<f32>>) {
  // expected-error @below {{a condition must be bool(), not float32()}}
  %0 = "graph.branch"(%x, %t) {then = @id, otherwise = @id} : (tensor<f32>, tuple<tensor<f32>>) -> tensor<f32>
  return
}

func.func @id(%x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
}

// -----

func.func @f(%c: tensor<i1>, %t: tuple<tensor<f32>>) {
  // expected-error @below {{there is no function @missing}}
  %0 = "graph.branch"(%c, %t) {then = @id, otherwise = @missing} : (tensor<i1>, tuple<tensor<f32>>) -> tensor<f32>
  return
}

func.func @id(%x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
}

// -----

func.func @f(%t: tuple<>) {
  // expected-error @below {{graph.call needs a graph function, and @kernel is not one}}
  %0 = "graph.call"(%t) {callee = @kernel} : (tuple<>) -> tensor<f32>
  return
}

func.func @kernel() -> tensor<f32> {
  %0 = "loop.block"() ({
    %one = arith.constant 1.0 : f32
    vector.yield %one : f32
  }) {name = "one"} : () -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

func.func @f(%t: tuple<>) {
  // expected-error @below {{@id takes 1 arguments, not 0}}
  %0 = "graph.call"(%t) {callee = @id} : (tuple<>) -> tensor<f32>
  return
}

func.func @id(%x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
}

// -----

func.func @f(%t: tuple<tensor<i64>>) {
  // expected-error @below {{argument 0 of @id must be float32(), not int64()}}
  %0 = "graph.call"(%t) {callee = @id} : (tuple<tensor<i64>>) -> tensor<f32>
  return
}

func.func @id(%x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
}

// -----

func.func @f(%t: tuple<tensor<f32>>) {
  // expected-error @below {{the result of @id must be float32(), not int64()}}
  %0 = "graph.call"(%t) {callee = @id} : (tuple<tensor<f32>>) -> tensor<i64>
  return
}

func.func @id(%x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
}

// -----

func.func @f(%t: tuple<>) {
  // expected-error @below {{the closure's code takes 1 arguments, not 2}}
  %0 = "graph.closure"(%t) {callee = @id} : (tuple<>) -> (() -> tensor<f32>)
  return
}

func.func @id(%x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
}

// -----

func.func @f(%t: tuple<>) {
  // expected-error @below {{the closure must be () -> tuple(), not () -> float32()}}
  %0 = "graph.closure"(%t) {callee = @code} : (tuple<>) -> (() -> tensor<f32>)
  return
}

func.func @code(%self: () -> tensor<f32>, %captures: tuple<>) {
  return
}

// -----

func.func @f(%x: tensor<f32>, %t: tuple<tensor<f32>>) {
  // expected-error @below {{a float32() can't be called}}
  %0 = "graph.invoke"(%x, %t) : (tensor<f32>, tuple<tensor<f32>>) -> tensor<f32>
  return
}

// -----

func.func @f(%g: () -> tensor<f32>, %t: tuple<tensor<f32>>) {
  // expected-error @below {{the function takes 0 arguments, not 1}}
  %0 = "graph.invoke"(%g, %t) : (() -> tensor<f32>, tuple<tensor<f32>>) -> tensor<f32>
  return
}

// -----

// expected-error @below {{Box is defined twice}}
"graph.type"() {name = "Box", constructors = ["Full"], fields = [tuple<tensor<f32>>]} : () -> ()
"graph.type"() {name = "Box", constructors = ["Full"], fields = [tuple<tensor<f32>>]} : () -> ()

// -----

// expected-error @below {{needs constructors of different names}}
"graph.type"() {name = "Box", constructors = ["Full", "Full"], fields = [tuple<tensor<f32>>]} : () -> ()

// -----

// expected-error @below {{does not have the constructors of the form "list"}}
"graph.type"() {form = "list", name = "Box", constructors = ["Full"], fields = [tuple<tensor<f32>>]} : () -> ()

// -----

// expected-error @below {{no graph.type in the module defines Tree}}
"graph.type"() {name = "Box", constructors = ["Full"], fields = [tuple<!graph.data<"Tree">>]} : () -> ()

// -----

func.func @f() {
  // expected-error @below {{graph.type must stand directly in the module}}
  "graph.type"() {name = "Box", constructors = ["Full"], fields = [tuple<tensor<f32>>]} : () -> ()
  return
}

// -----

"graph.type"() {name = "Box", constructors = ["Full"], fields = [tuple<tensor<f32>>]} : () -> ()

func.func @f(%v: tuple<tensor<f32>>) {
  // expected-error @below {{float32() is not a data type}}
  %0 = "graph.construct"(%v) {constructor = "Full"} : (tuple<tensor<f32>>) -> tensor<f32>
  return
}

// -----

"graph.type"() {name = "Box", constructors = ["Full"], fields = [tuple<tensor<f32>>]} : () -> ()

func.func @f(%v: tuple<tensor<f32>>) {
  // expected-error @below {{Box has no constructor Empty, only Full}}
  %0 = "graph.construct"(%v) {constructor = "Empty"} : (tuple<tensor<f32>>) -> !graph.data<"Box">
  return
}

// -----

"graph.type"() {name = "Box", constructors = ["Full"], fields = [tuple<tensor<f32>>]} : () -> ()

func.func @f(%v: tuple<>) {
  // expected-error @below {{Full takes 1 arguments, not 0}}
  %0 = "graph.construct"(%v) {constructor = "Full"} : (tuple<>) -> !graph.data<"Box">
  return
}

// -----

"graph.type"() {name = "Box", constructors = ["Full"], fields = [tuple<tensor<f32>>]} : () -> ()

func.func @f(%v: !graph.data<"Box">) {
  // expected-error @below {{the result of graph.is must be bool(), not int64()}}
  %0 = "graph.is"(%v) {constructor = "Full"} : (!graph.data<"Box">) -> tensor<i64>
  return
}

// -----

"graph.type"() {name = "Box", constructors = ["Full"], fields = [tuple<tensor<f32>>]} : () -> ()

func.func @f(%v: !graph.data<"Box">) {
  // expected-error @below {{the fields must be tuple(float32()), not tuple()}}
  %0 = "graph.fields"(%v) {constructor = "Full"} : (!graph.data<"Box">) -> tuple<>
  return
}

// -----

func.func @f(%t: tuple<tensor<f32>>) {
  // expected-error @below {{graph.call_dps needs a loop function, and @id is not one}}
  %0 = "graph.call_dps"(%t) {callee = @id} : (tuple<tensor<f32>>) -> tensor<f32>
  return
}

func.func @id(%x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
}

// -----

func.func @f(%t: tuple<>) {
  // expected-error @below {{the result of @kernel must be float32(), not int64()}}
  %0 = "graph.call_dps"(%t) {callee = @kernel} : (tuple<>) -> tensor<i64>
  return
}

func.func @kernel() -> tensor<f32> {
  %0 = "loop.block"() ({
    %one = arith.constant 1.0 : f32
    vector.yield %one : f32
  }) {name = "one"} : () -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

func.func @f(%t: tuple<tensor<f32>>) {
  // expected-error @below {{an external function only takes and gives tensors, not shape(4)}}
  %0 = "graph.call_extern"(%t) {name = "g"} : (tuple<tensor<f32>>) -> !graph.shape<[4]>
  return
}

// -----

func.func @f() {
  // expected-error @below {{graph.alloc only takes and gives tensors}}
  %0 = "graph.alloc"() : () -> tuple<tensor<f32>>
  return
}

// -----

func.func @f(%t: tuple<>) {
  // expected-error @below {{the kernel takes 1 arguments, not 0}}
  "graph.launch"(%t) {callee = @kernel, sizes = []} : (tuple<>) -> ()
  return
}

func.func @kernel() -> tensor<f32> {
  %0 = "loop.block"() ({
    %one = arith.constant 1.0 : f32
    vector.yield %one : f32
  }) {name = "one"} : () -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

func.func @f(%t: tuple<tensor<f32>>) {
  // expected-error @below {{the kernel takes 0 sizes}}
  "graph.launch"(%t) {callee = @kernel, sizes = [4]} : (tuple<tensor<f32>>) -> ()
  return
}

func.func @kernel() -> tensor<f32> {
  %0 = "loop.block"() ({
    %one = arith.constant 1.0 : f32
    vector.yield %one : f32
  }) {name = "one"} : () -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

func.func @f(%t: tuple<tuple<>>) {
  // expected-error @below {{an external function only takes and gives tensors}}
  "graph.launch_extern"(%t) {name = "g", inputs = 0} : (tuple<tuple<>>) -> ()
  return
}

// -----

func.func @f(%t: tuple<tensor<f32>>) {
  // expected-error @below {{there are fewer buffers than inputs}}
  "graph.launch_extern"(%t) {name = "g", inputs = 2} : (tuple<tensor<f32>>) -> ()
  return
}
