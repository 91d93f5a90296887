// RUN: tilewright-opt --split-input-file --verify-diagnostics %s

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{graph.exp gives float32(2, 3) here, not float32(3, 2)}}
  %0 = "graph.exp"(%a) : (tensor<2x3xf32>) -> tensor<3x2xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{expects exactly 2 operands}}
  %0 = "graph.add"(%a) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{attribute "axis" is expected but not provided}}
  %0 = "graph.softmax"(%a) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{expected an integer, not 1 : i32}}
  %0 = "graph.softmax"(%a) {axis = 1 : i32} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{expected a list of integers}}
  %0 = "graph.transpose"(%a) {axes = ["a"]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{can't read the dimension 'n / 2'}}
  %0 = "graph.reshape"(%a) {shape = ["n / 2"]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<?xf32>) {
  // expected-error @below {{must name each dynamic dimension}}
  %0 = "graph.exp"(%a) : (tensor<?xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<?xf32, ["3"]>) {
  // expected-error @-1 {{that is always 3: write it as static}}
  %0 = "graph.exp"(%a) : (tensor<?xf32, ["3"]>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{expected a ranked tensor}}
  %0 = "graph.exp"(%a) : (tensor<2x3xf32>) -> f32
  return
}

// -----

func.func @f(%a: tensor<2xf128>) {
  // expected-error @below {{the element type f128 is not supported}}
  %0 = "graph.exp"(%a) : (tensor<2xf128>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @below {{larger than the limit of 2**48 bytes}}
  %0 = "graph.broadcast_to"(%a) {shape = [1000000000, 1000000000]} : (tensor<f32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{a constant needs a static shape}}
  %0 = "graph.weight"() {key = "w"} : () -> tensor<?xf32, ["n"]>
  return
}

// -----

func.func @f() {
  // expected-error @below {{the value is a tensor<2xf32>, but the result is a tensor<2x3xf32>}}
  %0 = "graph.constant"() {value = dense<1.0> : tensor<2xf32>} : () -> tensor<2x3xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{the relation must be "==" or "<=", not "<"}}
  "graph.require"() {left = "n", relation = "<", right = "3"} : () -> ()
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{indices must be int32 or int64}}
  "graph.check_indices"(%a) {extents = [3]} : (tensor<2x3xf32>) -> ()
  return
}

// -----

func.func @f(%a: tensor<2xi64>) {
  // expected-error @below {{needs at least one extent}}
  "graph.check_indices"(%a) {extents = []} : (tensor<2xi64>) -> ()
  return
}

// -----

// expected-error @below {{graph.iota must stand directly in a function}}
%0 = "graph.iota"() {length = "2"} : () -> tensor<2xi64>

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{must stand in a function of one block}}
  %0 = "graph.exp"(%a) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  cf.br ^end
^end:
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) attributes {loop.symbols = []} {
  // expected-error @below {{can't stand in a lowered kernel}}
  %0 = "graph.exp"(%a) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}
