// RUN: ferry-opt --hlo-hoist-invariants %s | FileCheck %s

// CHECK-LABEL: @what_leaves_a_loop(
func.func @what_leaves_a_loop(%x: tensor<99x99xf32>, %v: tensor<99xf32>, %go: tensor<i1>, %i: tensor<i32>) -> tensor<99x99xf32> {
  // CHECK-NEXT: hlo.view %arg0
  // CHECK-NEXT: hlo.map exp
  // CHECK-NEXT: hlo.while
  // CHECK: hlo.view %arg1
  // CHECK-NEXT: hlo.view %arg1
  // CHECK-NEXT: hlo.map mul
  // CHECK-NEXT: hlo.recv
  // CHECK-NEXT: hlo.case
  // CHECK-NEXT: hlo.map log
  %0 = hlo.while(%x) : (tensor<99x99xf32>) -> tensor<99x99xf32> {
  ^bb0(%state: tensor<99x99xf32>):
    hlo.yield %go : tensor<i1>
  } do {
  ^bb0(%state: tensor<99x99xf32>):
    %rows = hlo.view %v {dims = array<i64: 0, -1>, offsets = array<i64: 0>, steps = array<i64: 1, 1>} : (tensor<99xf32>) -> tensor<99x99xf32>
    %columns = hlo.view %v {dims = array<i64: -1, 0>, offsets = array<i64: 0>, steps = array<i64: 1, 1>} : (tensor<99xf32>) -> tensor<99x99xf32>
    %inflated = hlo.map mul %rows, %columns : (tensor<99x99xf32>, tensor<99x99xf32>) -> tensor<99x99xf32>
    %transposed = hlo.view %x {dims = array<i64: 1, 0>, offsets = array<i64: 0, 0>, steps = array<i64: 1, 1>} : (tensor<99x99xf32>) -> tensor<99x99xf32>
    %work = hlo.map exp %transposed : (tensor<99x99xf32>) -> tensor<99x99xf32>
    %index = hlo.recv {channel = 1, channel_name = "", types = [tensor<i32>]} : () -> tensor<i32>
    %chosen = hlo.case %index : (tensor<i32>) -> tensor<99x99xf32> {
      %rare = hlo.map log %x : (tensor<99x99xf32>) -> tensor<99x99xf32>
      hlo.yield %rare : tensor<99x99xf32>
    }, {
      hlo.yield %state : tensor<99x99xf32>
    }
    %next = hlo.map mul_add %inflated, %work, %chosen : (tensor<99x99xf32>, tensor<99x99xf32>, tensor<99x99xf32>) -> tensor<99x99xf32>
    hlo.yield %next : tensor<99x99xf32>
  }
  return %0 : tensor<99x99xf32>
}

// CHECK-LABEL: @inner_loop_that_may_never_start(
func.func @inner_loop_that_may_never_start(%x: tensor<f32>, %go: tensor<i1>) -> tensor<f32> {
  // CHECK-NEXT: hlo.map exp
  // CHECK-NEXT: hlo.while
  // CHECK: } do {
  // CHECK: hlo.while
  %0 = hlo.while(%x) : (tensor<f32>) -> tensor<f32> {
  ^bb0(%state: tensor<f32>):
    hlo.yield %go : tensor<i1>
  } do {
  ^bb0(%state: tensor<f32>):
    %1 = hlo.while(%x) : (tensor<f32>) -> tensor<f32> {
    ^bb0(%inner: tensor<f32>):
      hlo.yield %go : tensor<i1>
    } do {
    ^bb0(%inner: tensor<f32>):
      %work = hlo.map exp %x : (tensor<f32>) -> tensor<f32>
      hlo.yield %work : tensor<f32>
    }
    hlo.yield %1 : tensor<f32>
  }
  return %0 : tensor<f32>
}

// CHECK-LABEL: @a_table_that_is_read_twice(
func.func @a_table_that_is_read_twice(%i: tensor<i32>, %go: tensor<i1>) -> tensor<i32> {
  // CHECK-NEXT: hlo.iota
  // CHECK-NEXT: hlo.map mul
  // CHECK-NEXT: hlo.while
  %0 = hlo.while(%i) : (tensor<i32>) -> tensor<i32> {
  ^bb0(%state: tensor<i32>):
    hlo.yield %go : tensor<i1>
  } do {
  ^bb0(%state: tensor<i32>):
    %places = hlo.iota 0 : tensor<5000xi32>
    %table = hlo.map mul %places, %places : (tensor<5000xi32>, tensor<5000xi32>) -> tensor<5000xi32>
    %once = hlo.gather %table, %state {dims = array<i64>, start_dims = array<i64: 0>} : (tensor<5000xi32>, tensor<i32>) -> tensor<i32>
    %twice = hlo.gather %table, %once {dims = array<i64>, start_dims = array<i64: 0>} : (tensor<5000xi32>, tensor<i32>) -> tensor<i32>
    hlo.yield %twice : tensor<i32>
  }
  return %0 : tensor<i32>
}
