// RUN: tilewright-opt %s --split-input-file --verify-diagnostics | FileCheck %s

func.func @same_line() {
  return %x : i32 // expected-error {{undeclared SSA value}}
}

// -----

// CHECK: func.func @sound_parts_are_printed
func.func @sound_parts_are_printed() {
  return
}

// -----

func.func @by_offset() {
  // expected-error @+2 {{undeclared SSA value}}

  return %x : i32
  // expected-error@-1 {{undeclared}}
}

// -----

func.func @past_other_expectations() {
  // expected-error @below {{undeclared}}
  // expected-error @below {{SSA value}}
  return %x : i32
  // expected-error @above {{undeclared}}
  // expected-error @above {{SSA value}}
}
