// RUN: ferry-opt --hlo-sink-sources --hlo-fuse %s | FileCheck %s

!v = tensor<64xf32>
!m = tensor<64x64xf32>
!s = tensor<f32>

// A consumer joins its producer, and only what is needed outside is stored.
// CHECK-LABEL: @several_results(
// CHECK-NEXT: %[[F:.*]]:2 = hlo.fusion(%arg0, %arg1)
// CHECK-NOT: hlo.fusion
// CHECK: return %[[F]]#0, %[[F]]#1
func.func @several_results(%a: !v, %b: !v) -> (!v, !v) {
  %0 = hlo.map exp %a : (!v) -> !v
  %1 = hlo.map add %0, %b : (!v, !v) -> !v
  %2 = hlo.map mul %0, %b : (!v, !v) -> !v
  return %1, %2 : !v, !v
}

// CHECK-LABEL: @costly_value_read_at_two_places_is_stored(
// CHECK-NEXT: why_stored = "it is read in several places
// CHECK: hlo.map exp
// CHECK-NEXT: hlo.yield
// CHECK-NOT: hlo.map exp
// CHECK: return
func.func @costly_value_read_at_two_places_is_stored(%a: !m) -> !m {
  %0 = hlo.map exp %a : (!m) -> !m
  %1 = hlo.view %0 {dims = array<i64: 1, 0>, offsets = array<i64: 0, 0>, steps = array<i64: 1, 1>} : (!m) -> !m
  %2 = hlo.map add %0, %1 : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @cheap_value_is_computed_again(
// CHECK-NEXT: hlo.fusion
// CHECK-NOT: hlo.fusion
// CHECK: return
func.func @cheap_value_is_computed_again(%a: !m) -> !m {
  %0 = hlo.map neg %a : (!m) -> !m
  %1 = hlo.view %0 {dims = array<i64: 1, 0>, offsets = array<i64: 0, 0>, steps = array<i64: 1, 1>} : (!m) -> !m
  %2 = hlo.map add %0, %1 : (!m, !m) -> !m
  return %2 : !m
}

// A product reads each operand many times, so its producer is stored; its consumer is its epilogue.
// CHECK-LABEL: @product(
// CHECK: hlo.map exp
// CHECK-NEXT: hlo.yield
// CHECK: hlo.dot
// CHECK-NEXT: hlo.map tanh
func.func @product(%a: !m, %b: !m) -> !m {
  %0 = hlo.map exp %a : (!m) -> !m
  %1 = hlo.dot %0, %b {lhs_dims = array<i64: 0, 2>, rhs_dims = array<i64: 2, 1>} : (!m, !m) -> !m
  %2 = hlo.map tanh %1 : (!m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @sibling_reductions(
// CHECK: hlo.fusion
// CHECK-NOT: hlo.fusion
// CHECK: return
func.func @sibling_reductions(%a: !m, %init: !s) -> (!v, !v) {
  %0 = hlo.reduce(%a) from (%init) {dims = array<i64: 0>} : (!m, !s) -> !v {
  ^bb0(%x: !s, %y: !s):
    %sum = hlo.map add %x, %y : (!s, !s) -> !s
    hlo.yield %sum : !s
  }
  %1 = hlo.reduce(%a) from (%init) {dims = array<i64: 0>} : (!m, !s) -> !v {
  ^bb0(%x: !s, %y: !s):
    %most = hlo.map max %x, %y : (!s, !s) -> !s
    hlo.yield %most : !s
  }
  return %0, %1 : !v, !v
}

// CHECK-LABEL: @update_from_its_own_target_is_stored_first(
// CHECK-NEXT: %[[PART:.*]] = hlo.fusion(%arg0)
// CHECK: hlo.fusion(%arg0, %[[PART]], %arg1)
// CHECK: hlo.scatter
func.func @update_from_its_own_target_is_stored_first(%a: !v, %at: tensor<i32>) -> !v {
  %0 = hlo.view %a {dims = array<i64: 0>, offsets = array<i64: 0>, steps = array<i64: 1>} : (!v) -> tensor<60xf32>
  %1 = hlo.scatter(%a) with (%0) at (%at) {clamp, dims = array<i64: 0>, start_dims = array<i64: 0>, unique} : (!v, tensor<60xf32>, tensor<i32>) -> !v {
  ^bb0(%old: !s, %new: !s):
    hlo.yield %new : !s
  }
  return %1 : !v
}

// CHECK-LABEL: @many_pieces_are_stored_before_a_reduction(
// CHECK: hlo.concatenate
// CHECK-NEXT: hlo.yield
func.func @many_pieces_are_stored_before_a_reduction(%a: !v, %b: !v, %init: !s) -> !s {
  %0 = hlo.concatenate %a, %b, %b, %a {dim = 0} : (!v, !v, !v, !v) -> tensor<256xf32>
  %1 = hlo.reduce(%0) from (%init) {dims = array<i64: 0>} : (tensor<256xf32>, !s) -> !s {
  ^bb0(%x: !s, %y: !s):
    %sum = hlo.map add %x, %y : (!s, !s) -> !s
    hlo.yield %sum : !s
  }
  return %1 : !s
}

// CHECK-LABEL: @parts_that_share_much_are_stored_instead_of_what_they_share(
// CHECK-NEXT: %[[PARTS:.*]]:2 = hlo.fusion(%arg0, %arg1)
// CHECK: hlo.fusion(%[[PARTS]]#0, %[[PARTS]]#1)
// CHECK-NEXT: ^bb0
// CHECK-NEXT: hlo.concatenate
func.func @parts_that_share_much_are_stored_instead_of_what_they_share(%a: !v, %b: !v) -> tensor<128xf32> {
  %0 = hlo.map div %a, %b : (!v, !v) -> !v
  %1 = hlo.map div %b, %a : (!v, !v) -> !v
  %2 = hlo.map mul %a, %b : (!v, !v) -> !v
  %3 = hlo.map mul_add %0, %1, %2 : (!v, !v, !v) -> !v
  %4 = hlo.map mul_add %2, %1, %0 : (!v, !v, !v) -> !v
  %5 = hlo.concatenate %3, %4 {dim = 0} : (!v, !v) -> tensor<128xf32>
  return %5 : tensor<128xf32>
}
