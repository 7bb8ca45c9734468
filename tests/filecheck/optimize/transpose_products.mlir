// RUN: ferry-opt --hlo-transpose-products %s | FileCheck %s

!x = tensor<100x25xf32>
!w = tensor<4x25xf32>
!made = tensor<100x4xf32>
!read = tensor<4x100xf32>

// CHECK-LABEL: @all_is_read_transposed(
func.func @all_is_read_transposed(%x: !x, %w: !w) -> (!read, !read) {
  // CHECK-NEXT: %[[DOT:.*]] = hlo.dot {{.*}} -> tensor<4x100xf32>
  // CHECK-NEXT: %[[EXP:.*]] = hlo.map exp %[[DOT]]
  // CHECK-NEXT: return %[[DOT]], %[[EXP]]
  %0 = hlo.dot %x, %w {lhs_dims = array<i64: 0, 2>, rhs_dims = array<i64: 1, 2>} : (!x, !w) -> !made
  %1 = hlo.map exp %0 : (!made) -> !made
  %2 = hlo.view %0 {dims = array<i64: 1, 0>, offsets = array<i64: 0, 0>, steps = array<i64: 1, 1>} : (!made) -> !read
  %3 = hlo.view %1 {dims = array<i64: 1, 0>, offsets = array<i64: 0, 0>, steps = array<i64: 1, 1>} : (!made) -> !read
  return %2, %3 : !read, !read
}

// CHECK-LABEL: @another_array_would_be_read_across(
func.func @another_array_would_be_read_across(%x: !x, %w: !w, %other: !made) -> !read {
  // CHECK-NEXT: hlo.dot {{.*}} -> tensor<100x4xf32>
  %0 = hlo.dot %x, %w {lhs_dims = array<i64: 0, 2>, rhs_dims = array<i64: 1, 2>} : (!x, !w) -> !made
  %1 = hlo.map add %0, %other : (!made, !made) -> !made
  %2 = hlo.view %1 {dims = array<i64: 1, 0>, offsets = array<i64: 0, 0>, steps = array<i64: 1, 1>} : (!made) -> !read
  return %2 : !read
}
