// RUN: ferry-opt --hlo-cse %s | FileCheck %s

// CHECK-LABEL: @operand_order(
func.func @operand_order(%a: tensor<f32>, %b: tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) {
  // CHECK: return %0, %0, %1, %2
  %0 = hlo.map add %a, %b : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %1 = hlo.map add %b, %a : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %2 = hlo.map sub %a, %b : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %3 = hlo.map sub %b, %a : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %dead = hlo.map exp %3 : (tensor<f32>) -> tensor<f32>
  return %0, %1, %2, %3 : tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>
}

// CHECK-LABEL: @zeros_differ(
func.func @zeros_differ() -> (tensor<f32>, tensor<f32>) {
  // CHECK: return %0, %1
  %0 = hlo.constant dense<0.0> : tensor<f32>
  %1 = hlo.constant dense<-0.0> : tensor<f32>
  return %0, %1 : tensor<f32>, tensor<f32>
}

// CHECK-LABEL: @combiners(
func.func @combiners(%x: tensor<4xf32>, %init: tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<f32>) {
  // CHECK: return %0, %0, %1
  %0 = hlo.reduce(%x) from(%init) {dims = array<i64: 0>} : (tensor<4xf32>, tensor<f32>) -> tensor<f32> {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    hlo.yield %a : tensor<f32>
  }
  %1 = hlo.reduce(%x) from(%init) {dims = array<i64: 0>} : (tensor<4xf32>, tensor<f32>) -> tensor<f32> {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    hlo.yield %a : tensor<f32>
  }
  %2 = hlo.reduce(%x) from(%init) {dims = array<i64: 0>} : (tensor<4xf32>, tensor<f32>) -> tensor<f32> {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    hlo.yield %b : tensor<f32>
  }
  return %0, %1, %2 : tensor<f32>, tensor<f32>, tensor<f32>
}

// CHECK-LABEL: @branches_share_nothing(
func.func @branches_share_nothing(%i: tensor<i32>, %x: tensor<f32>) -> tensor<f32> {
  // CHECK-COUNT-2: hlo.map exp
  %0 = hlo.case %i : (tensor<i32>) -> tensor<f32> {
    %1 = hlo.map exp %x : (tensor<f32>) -> tensor<f32>
    hlo.yield %1 : tensor<f32>
  }, {
    %1 = hlo.map exp %x : (tensor<f32>) -> tensor<f32>
    hlo.yield %1 : tensor<f32>
  }
  return %0 : tensor<f32>
}

// CHECK-LABEL: @effects_stay(
func.func @effects_stay() {
  // CHECK-COUNT-2: hlo.recv
  %0 = hlo.recv {channel = 1, channel_name = "", types = [tensor<f32>]} : () -> tensor<f32>
  %1 = hlo.recv {channel = 1, channel_name = "", types = [tensor<f32>]} : () -> tensor<f32>
  return
}

// CHECK-LABEL: @dead_lanes(
func.func @dead_lanes(%x: tensor<4xf32>, %y: tensor<4xi32>, %i: tensor<i32>) -> tensor<4xi32> {
  // CHECK-NEXT: hlo.scatter(%arg1) with(%arg1) at(%arg2)
  // CHECK-NEXT: ^bb0(%{{.*}}: tensor<i32>, %[[NEW:.*]]: tensor<i32>)
  // CHECK-NEXT: hlo.yield %[[NEW]] :
  %0:2 = hlo.scatter(%x, %y) with(%x, %y) at(%i) {start_dims = array<i64: 0>, dims = array<i64: 0>}
      : (tensor<4xf32>, tensor<4xi32>, tensor<4xf32>, tensor<4xi32>, tensor<i32>) -> (tensor<4xf32>, tensor<4xi32>) {
  ^bb0(%a: tensor<f32>, %b: tensor<i32>, %c: tensor<f32>, %d: tensor<i32>):
    %sum = hlo.map add %a, %c : (tensor<f32>, tensor<f32>) -> tensor<f32>
    hlo.yield %sum, %d : tensor<f32>, tensor<i32>
  }
  return %0#1 : tensor<4xi32>
}

// CHECK-LABEL: @argmax_needs_its_values(
func.func @argmax_needs_its_values(%x: tensor<4xf32>, %y: tensor<4xi32>, %low: tensor<f32>, %i: tensor<i32>) -> tensor<i32> {
  // CHECK-NEXT: hlo.reduce(%arg0, %arg1)
  %0:2 = hlo.reduce(%x, %y) from(%low, %i) {dims = array<i64: 0>} : (tensor<4xf32>, tensor<4xi32>, tensor<f32>, tensor<i32>) -> (tensor<f32>, tensor<i32>) {
  ^bb0(%a: tensor<f32>, %b: tensor<i32>, %c: tensor<f32>, %d: tensor<i32>):
    %less = hlo.map lt %a, %c : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %value = hlo.map max %a, %c : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %index = hlo.map select %less, %d, %b : (tensor<i1>, tensor<i32>, tensor<i32>) -> tensor<i32>
    hlo.yield %value, %index : tensor<f32>, tensor<i32>
  }
  return %0#1 : tensor<i32>
}
