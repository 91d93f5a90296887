// RUN: tilewright-opt --split-input-file --verify-diagnostics %s

func.func @f(%a: tensor<2x3xf32>, %b: tensor<2xi64>) {
  // expected-error @below {{add needs operands of one element type, not float32 and int64}}
  %0 = "graph.add"(%a, %b) : (tensor<2x3xf32>, tensor<2xi64>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2xi64>) {
  // expected-error @below {{exp is not defined on int64}}
  %0 = "graph.exp"(%a) : (tensor<2xi64>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %b: tensor<2xf32>) {
  // expected-error @below {{can't broadcast (2, 3) with (2): 3 != 2}}
  %0 = "graph.add"(%a, %b) : (tensor<2x3xf32>, tensor<2xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<?xf32, ["n"]>, %b: tensor<?xf32, ["n + 1"]>) {
  // expected-error @below {{n != n + 1}}
  %0 = "graph.add"(%a, %b) : (tensor<?xf32, ["n"]>, tensor<?xf32, ["n + 1"]>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>, %c: tensor<2x3xf32>) {
  // expected-error @below {{where needs a bool condition}}
  %0 = "graph.where"(%a, %b, %c) : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{the element type complex64 is not supported}}
  %0 = "graph.cast"(%a) {dtype = "complex64"} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{can't reshape (2, 3) to (7): 6 != 7}}
  %0 = "graph.reshape"(%a) {shape = [7]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{a size can't be negative, as -2 is}}
  %0 = "graph.reshape"(%a) {shape = [-2, -3]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{iota would give a negative size}}
  %0 = "graph.iota"() {length = "-n - 1"} : () -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{[0, 0] is no order of the axes}}
  %0 = "graph.transpose"(%a) {axes = [0, 0]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{can't broadcast (2, 3) to (3)}}
  %0 = "graph.broadcast_to"(%a) {shape = [3]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{slice needs 2 starts, sizes and steps}}
  %0 = "graph.slice"(%a) {starts = [0], sizes = [1], steps = [1]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2xi64>) {
  // expected-error @below {{step can't be 0}}
  %0 = "graph.slice"(%a) {starts = [0], sizes = [1], steps = [0]} : (tensor<2xi64>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2xi64>) {
  // expected-error @below {{the slice starts before (2) does}}
  %0 = "graph.slice"(%a) {starts = [0], sizes = [2], steps = [-1]} : (tensor<2xi64>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2xi64>) {
  // expected-error @below {{the slice ends after (2) does}}
  %0 = "graph.slice"(%a) {starts = [0], sizes = [2], steps = [2]} : (tensor<2xi64>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %b: tensor<2x4xf32>) {
  // expected-error @below {{can't join (2, 3) and (2, 4) along axis 0}}
  %0 = "graph.concat"(%a, %b) {axis = 0} : (tensor<2x3xf32>, tensor<2x4xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) {
  // expected-error @below {{pad needs a scalar value}}
  %0 = "graph.pad"(%a, %b) {before = [0, 0], after = [0, 0]}
    : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %b: tensor<f32>) {
  // expected-error @below {{pad needs 2 amounts}}
  %0 = "graph.pad"(%a, %b) {before = [0], after = [0]} : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) {
  // expected-error @below {{indices must be int32 or int64, not float32}}
  %0 = "graph.take"(%a, %b) {axis = 0} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %b: tensor<3x1xi64>) {
  // expected-error @below {{indices of shape (3, 1) don't fit in (2, 3)}}
  %0 = "graph.take_along_axis"(%a, %b) {axis = 1} : (tensor<2x3xf32>, tensor<3x1xi64>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %b: tensor<3xi64>) {
  // expected-error @below {{indices of shape (3) can't address (2, 3)}}
  %0 = "graph.gather_nd"(%a, %b) {batch_dims = 0} : (tensor<2x3xf32>, tensor<3xi64>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{the shape (2, 3) has no axis -1}}
  %0 = "graph.softmax"(%a) {axis = -1} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{name one axis twice}}
  %0 = "graph.reduce_sum"(%a) {axes = [1, 1]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<f32>, %b: tensor<f32>, %c: tensor<f32>) {
  // expected-error @below {{layer_norm needs at least one axis}}
  %0 = "graph.layer_norm"(%a, %b, %c) {epsilon = 0.1}
    : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %b: tensor<3xf32>, %c: tensor<2xf32>) {
  // expected-error @below {{can't normalise (2, 3) with a bias of (2)}}
  %0 = "graph.layer_norm"(%a, %b, %c) {epsilon = 0.1}
    : (tensor<2x3xf32>, tensor<3xf32>, tensor<2xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) {
  // expected-error @below {{can't multiply (2, 3) by (2, 3): 3 != 2}}
  %0 = "graph.matmul"(%a, %b) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %b: tensor<3xf32>) {
  // expected-error @below {{each needs at least two axes}}
  %0 = "graph.matmul"(%a, %b) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{can't pack (2, 3) in panels of 0 columns}}
  %0 = "graph.pack"(%a) {width = 0} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>, %b: tensor<1x3x8xf32>) {
  // expected-error @below {{panels of shape (1, 3, 8) can't hold 9 columns}}
  %0 = "graph.matmul_packed"(%a, %b) {columns = "9"}
    : (tensor<2x3xf32>, tensor<1x3x8xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<1x4x9xf32>, %b: tensor<3x2x3xf32>) {
  // expected-error @below {{can't convolve (1, 4, 9) with (3, 2, 3) in 2 groups}}
  %0 = "graph.conv"(%a, %b) {strides = [1], dilations = [1], before = [0], after = [0], groups = 2}
    : (tensor<1x4x9xf32>, tensor<3x2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<1x9x4xf32>, %b: tensor<1x1x11x8xf32>) {
  // expected-error @below {{can't convolve (1, 9, 4) with panels of (1, 1, 11, 8)}}
  %0 = "graph.conv_packed"(%a, %b) {window = [3], strides = [1], dilations = [1], filters = 8}
    : (tensor<1x9x4xf32>, tensor<1x1x11x8xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<1x9x4xf32>, %b: tensor<3x5xf32>) {
  // expected-error @below {{channel by channel: 4 != 5}}
  %0 = "graph.conv_depthwise"(%a, %b) {strides = [1], dilations = [1], before = [0], after = [0]}
    : (tensor<1x9x4xf32>, tensor<3x5xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{the window needs 2 sizes}}
  %0 = "graph.window_max"(%a) {strides = [1], dilations = [1], before = [0], after = [0], window = [1]}
    : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2xi64>) {
  // expected-error @below {{strides and dilations must be positive}}
  %0 = "graph.window_max"(%a) {strides = [0], dilations = [1], before = [0], after = [0], window = [1]}
    : (tensor<2xi64>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2xi64>) {
  // expected-error @below {{a window can't be empty}}
  %0 = "graph.window_sum"(%a) {strides = [1], dilations = [1], before = [0], after = [0], window = [0]}
    : (tensor<2xi64>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%a: tensor<2xi64>) {
  // expected-error @below {{a window of (3) doesn't fit in (2)}}
  %0 = "graph.window_sum"(%a) {strides = [1], dilations = [1], before = [0], after = [0], window = [3]}
    : (tensor<2xi64>) -> tensor<2x3xf32>
  return
}
