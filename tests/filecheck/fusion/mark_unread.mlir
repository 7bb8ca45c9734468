// RUN: ferry-opt --ferry-fuse %s | FileCheck %s

!i = tensor<i32>
!row = tensor<100xf32>
!m = tensor<7x100xf32>
!long = tensor<8x100xf32>

// Only the first two are overwritten whole and never read.
// CHECK: hlo.fusion() {unread
// CHECK-NEXT: dense<1.0
// CHECK: hlo.fusion() {unread
// CHECK-NEXT: dense<2.0
// CHECK-NOT: unread
func.func @main(%x: !row) -> (!m, !m, !long, !m, !m, !m, !row) {
  %zero = hlo.constant dense<0> : !i
  %forward = hlo.constant dense<1.0> : !m
  %backward = hlo.constant dense<2.0> : !m
  %longer = hlo.constant dense<3.0> : !long
  %added = hlo.constant dense<4.0> : !m
  %shifted = hlo.constant dense<5.0> : !m
  %read = hlo.constant dense<6.0> : !m
  %r:8 = hlo.while(%zero, %forward, %backward, %longer, %added, %shifted, %read, %x)
      : (!i, !m, !m, !long, !m, !m, !m, !row) -> (!i, !m, !m, !long, !m, !m, !m, !row) {
  ^bb0(%i: !i, %a: !m, %b: !m, %c: !long, %d: !m, %e: !m, %f: !m, %y: !row):
    %limit = hlo.constant dense<7> : !i
    %more = hlo.map lt %i, %limit : (!i, !i) -> tensor<i1>
    hlo.yield %more : tensor<i1>
  } do {
  ^bb0(%i: !i, %a: !m, %b: !m, %c: !long, %d: !m, %e: !m, %f: !m, %y: !row):
    %one = hlo.constant dense<1> : !i
    %last = hlo.constant dense<6> : !i
    %next = hlo.map add %i, %one : (!i, !i) -> !i
    %back = hlo.map sub %last, %i : (!i, !i) -> !i
    %z = hlo.gather %f, %back {dims = array<i64: 1>, start_dims = array<i64: 0>} : (!m, !i) -> !row
    %a1 = hlo.scatter(%a) with(%y) at(%i) {clamp, dims = array<i64: 1>, start_dims = array<i64: 0>, unique}
        : (!m, !row, !i) -> !m {
    ^bb0(%old: tensor<f32>, %new: tensor<f32>):
      hlo.yield %new : tensor<f32>
    }
    %b1 = hlo.scatter(%b) with(%y) at(%back) {clamp, dims = array<i64: 1>, start_dims = array<i64: 0>, unique}
        : (!m, !row, !i) -> !m {
    ^bb0(%old: tensor<f32>, %new: tensor<f32>):
      hlo.yield %new : tensor<f32>
    }
    %c1 = hlo.scatter(%c) with(%y) at(%i) {clamp, dims = array<i64: 1>, start_dims = array<i64: 0>, unique}
        : (!long, !row, !i) -> !long {
    ^bb0(%old: tensor<f32>, %new: tensor<f32>):
      hlo.yield %new : tensor<f32>
    }
    %d1 = hlo.scatter(%d) with(%y) at(%i) {clamp, dims = array<i64: 1>, start_dims = array<i64: 0>, unique}
        : (!m, !row, !i) -> !m {
    ^bb0(%old: tensor<f32>, %new: tensor<f32>):
      %sum = hlo.map add %old, %new : (tensor<f32>, tensor<f32>) -> tensor<f32>
      hlo.yield %sum : tensor<f32>
    }
    %e1 = hlo.scatter(%e) with(%y) at(%next) {clamp, dims = array<i64: 1>, start_dims = array<i64: 0>, unique}
        : (!m, !row, !i) -> !m {
    ^bb0(%old: tensor<f32>, %new: tensor<f32>):
      hlo.yield %new : tensor<f32>
    }
    %f1 = hlo.scatter(%f) with(%y) at(%i) {clamp, dims = array<i64: 1>, start_dims = array<i64: 0>, unique}
        : (!m, !row, !i) -> !m {
    ^bb0(%old: tensor<f32>, %new: tensor<f32>):
      hlo.yield %new : tensor<f32>
    }
    hlo.yield %next, %a1, %b1, %c1, %d1, %e1, %f1, %z : !i, !m, !m, !long, !m, !m, !m, !row
  }
  return %r#1, %r#2, %r#3, %r#4, %r#5, %r#6, %r#7 : !m, !m, !long, !m, !m, !m, !row
}
