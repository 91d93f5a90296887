// RUN: tilewright-opt --split-input-file --verify-diagnostics %s

func.func @f(%x: tensor<4xf32>, %i: index) {
  // expected-error @below {{loop.load must stand in a loop.block}}
  %a = "loop.load"(%x, %i) : (tensor<4xf32>, index) -> f32
  return
}

// -----

func.func @f(%i: index) {
  // expected-error @below {{loop.out_of_range takes an index and an extent}}
  "loop.out_of_range"(%i) : (index) -> ()
  return
}

// -----

func.func @f(%a: f32, %i: index) {
  // expected-error @below {{loop.neighbor gives an element of its operand's type}}
  %0 = "loop.neighbor"(%a, %i) : (f32, index) -> i32
  return
}

// -----

func.func @f() {
  // expected-error @below {{loop.symbol takes the name of one symbol}}
  %0 = "loop.symbol"() {name = "n + 1"} : () -> index
  return
}

// -----

func.func @f() {
  scf.execute_region {
    // expected-error @below {{loop.symbol must stand directly in a function}}
    %0 = "loop.symbol"() {name = "n"} : () -> index
    scf.yield
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %B = "loop.block"() ({
  ^bb0(%i: index):
    // expected-error @below {{needs 1 indices, not 2}}
    %a = "loop.load"(%x, %i, %i) : (tensor<4xf32>, index, index) -> f32
    vector.yield %a : f32
  }) {name = "B"} : () -> tensor<4xf32>
  return %B : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %B = "loop.block"() ({
  ^bb0(%i: index):
    %n = arith.index_cast %i : index to i32
    // expected-error @below {{is a f32, not a i32}}
    "loop.write"(%n, %i) : (i32, index) -> ()
    vector.yield
  }) {name = "B", loops = [4]} : () -> tensor<4xf32>
  return %B : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{can have `loops` or `reduce`, not both}}
  %B = "loop.block"() ({
  ^bb0(%i: index):
    %a = "loop.load"(%x, %i) : (tensor<4xf32>, index) -> f32
    vector.yield %a : f32
  }) {name = "B", loops = [4], reduce = [4]} : () -> tensor<4xf32>
  return %B : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{whose extent is not positive}}
  %B = "loop.block"() ({
  ^bb0(%i: index):
    %a = "loop.load"(%x, %i) : (tensor<4xf32>, index) -> f32
    vector.yield %a : f32
  }) {name = "B", reduce = [0]} : () -> tensor<4xf32>
  return %B : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{must take the arguments (index)}}
  %B = "loop.block"() ({
  ^bb0(%i: index, %j: index):
    %a = "loop.load"(%x, %i) : (tensor<4xf32>, index) -> f32
    vector.yield %a : f32
  }) {name = "B"} : () -> tensor<4xf32>
  return %B : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{must name 1 axes, or none}}
  %B = "loop.block"() ({
  ^bb0(%i: index):
    %a = "loop.load"(%x, %i) : (tensor<4xf32>, index) -> f32
    vector.yield %a : f32
  }) {name = "B", axes = ["i", "j"]} : () -> tensor<4xf32>
  return %B : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{may be given the same place}}
  %B = "loop.block"() ({
  ^bb0(%i: index):
    %a = "loop.load"(%x, %i) : (tensor<4xf32>, index) -> f32
    vector.yield %a : f32
  }) {name = "B", loop.layout = ["i0 // 2"]} : () -> tensor<4xf32>
  return %B : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{a layout can only use integers and the 1 indices}}
  %B = "loop.block"() ({
  ^bb0(%i: index):
    %a = "loop.load"(%x, %i) : (tensor<4xf32>, index) -> f32
    vector.yield %a : f32
  }) {name = "B", loop.layout = ["i1"]} : () -> tensor<4xf32>
  return %B : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{is bounded and never negative}}
  %B = "loop.block"() ({
  ^bb0(%i: index):
    %a = "loop.load"(%x, %i) : (tensor<4xf32>, index) -> f32
    vector.yield %a : f32
  }) {name = "B", loop.layout = ["i0 - 1"]} : () -> tensor<4xf32>
  return %B : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{needs an init of type f32}}
  %B = "loop.block"() ({
  ^bb0(%i: index, %k: index, %sum: f32):
    %a = "loop.load"(%x, %i) : (tensor<4xf32>, index) -> f32
    vector.yield %a : f32
  }) {name = "B", reduce = [4], init = 0 : i32} : () -> tensor<4xf32>
  return %B : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{must end by yielding one f32}}
  %B = "loop.block"() ({
  ^bb0(%i: index):
    vector.yield %i : index
  }) {name = "B"} : () -> tensor<4xf32>
  return %B : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{must end by yielding nothing}}
  %B = "loop.block"() ({
  ^bb0(%i: index):
    %a = "loop.load"(%x, %i) : (tensor<4xf32>, index) -> f32
    vector.yield %a : f32
  }) {name = "B", loops = [4]} : () -> tensor<4xf32>
  return %B : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %B = "loop.block"() ({
  ^bb0(%i: index):
    // expected-error @below {{loop.read can't stand in this block}}
    %a = "loop.read"(%i) : (index) -> f32
    vector.yield %a : f32
  }) {name = "B"} : () -> tensor<4xf32>
  return %B : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %B = "loop.block"() ({
  ^bb0(%i: index):
    // expected-error @below {{a block computes on scalars}}
    %v = arith.constant dense<0.0> : vector<4xf32>
    %a = "loop.load"(%x, %i) : (tensor<4xf32>, index) -> f32
    vector.yield %a : f32
  }) {name = "B"} : () -> tensor<4xf32>
  return %B : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %B = "loop.block"() ({
  ^bb0(%i: index):
    %c2 = arith.constant 2 : index
    // expected-error @below {{a loop in a block must step by 1}}
    scf.for %j = %i to %c2 step %c2 {
    }
    vector.yield
  }) {name = "B", loops = [4]} : () -> tensor<4xf32>
  return %B : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %B = "loop.block"() ({
  ^bb0(%i: index):
    %a = "loop.load"(%x, %i) : (tensor<4xf32>, index) -> f32
    // expected-error @below {{loop.term can stand once, directly in a reduction}}
    %t = "loop.term"(%a) : (f32) -> f32
    vector.yield %a : f32
  }) {name = "B"} : () -> tensor<4xf32>
  return %B : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %B = "loop.block"() ({
  ^bb0(%i: index, %k: index, %sum: f32):
    %a = "loop.load"(%x, %i) : (tensor<4xf32>, index) -> f32
    // expected-error @below {{the term must be a f32}}
    %t = "loop.term"(%a) : (f32) -> f64
    vector.yield %sum : f32
  }) {name = "B", reduce = [4], init = 0.0 : f32} : () -> tensor<4xf32>
  return %B : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %B = "loop.block"() ({
  ^bb0(%i: index, %k: index, %sum: f32):
    %a = "loop.load"(%x, %i) : (tensor<4xf32>, index) -> f32
    // expected-error @below {{must combine the term with the running value alone}}
    %t = "loop.term"(%a) : (f32) -> f32
    %next = arith.addf %sum, %a : f32
    vector.yield %next : f32
  }) {name = "B", reduce = [4], init = 0.0 : f32} : () -> tensor<4xf32>
  return %B : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{arith.negf can't stand beside blocks}}
  %0 = arith.negf %x : tensor<4xf32>
  %B = "loop.block"() ({
  ^bb0(%i: index):
    %a = "loop.load"(%x, %i) : (tensor<4xf32>, index) -> f32
    vector.yield %a : f32
  }) {name = "B"} : () -> tensor<4xf32>
  return %B : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %B = "loop.block"() ({
  ^bb0(%i: index):
    %a = "loop.load"(%x, %i) : (tensor<4xf32>, index) -> f32
    vector.yield %a : f32
  }) {name = "B"} : () -> tensor<4xf32>
  // expected-error @below {{there are two blocks named "B"}}
  %C = "loop.block"() ({
  ^bb0(%i: index):
    vector.yield
  }) {name = "B", loops = [4]} : () -> tensor<4xf32>
  return %B : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %B = "loop.block"() ({
  ^bb0(%i: index):
    %a = "loop.load"(%x, %i) : (tensor<4xf32>, index) -> f32
    vector.yield %a : f32
  }) {name = "B"} : () -> tensor<4xf32>
  // expected-error @below {{each result of a loop function must be a block of its own}}
  return %x : tensor<4xf32>
}
