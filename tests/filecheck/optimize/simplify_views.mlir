// RUN: ferry-opt --hlo-simplify %s | FileCheck %s

// CHECK-LABEL: @views_compose(
func.func @views_compose(%x: tensor<6x8xf32>) -> tensor<3x1x2xf32> {
  // CHECK-NEXT: hlo.view %arg0 {dims = array<i64: 1, -1, 0>, offsets = array<i64: 1, 7>, steps = array<i64: -2, 1, 3>}
  // CHECK-NEXT: return
  %0 = hlo.view %x {dims = array<i64: 1, 0>, offsets = array<i64: 1, 7>, steps = array<i64: -1, 1>} : (tensor<6x8xf32>) -> tensor<8x5xf32>
  %1 = hlo.view %0 {dims = array<i64: 0, 0, 1>, offsets = array<i64: 0, 0>, steps = array<i64: 2, 5, 3>} : (tensor<8x5xf32>) -> tensor<3x1x2xf32>
  return %1 : tensor<3x1x2xf32>
}

// CHECK-LABEL: @transposes_cancel(
func.func @transposes_cancel(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  // CHECK-NEXT: return %arg0
  %0 = hlo.view %x {dims = array<i64: 1, 0>, offsets = array<i64: 0, 0>, steps = array<i64: 1, 1>} : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %1 = hlo.view %0 {dims = array<i64: 1, 0>, offsets = array<i64: 0, 0>, steps = array<i64: 1, 1>} : (tensor<3x2xf32>) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}

// CHECK-LABEL: @reversal_stays(
func.func @reversal_stays(%x: tensor<3xf32>) -> tensor<3xf32> {
  // CHECK-NEXT: hlo.view
  %0 = hlo.view %x {dims = array<i64: 0>, offsets = array<i64: 2>, steps = array<i64: -1>} : (tensor<3xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// CHECK-LABEL: @reshapes_become_a_view(
func.func @reshapes_become_a_view(%x: tensor<2x3xf32>) -> tensor<2x1x3xf32> {
  // CHECK-NEXT: hlo.view %arg0 {dims = array<i64: 0, -1, 1>, offsets = array<i64: 0, 0>, steps = array<i64: 1, 1, 1>}
  // CHECK-NEXT: return
  %0 = hlo.reshape %x : (tensor<2x3xf32>) -> tensor<6xf32>
  %1 = hlo.reshape %0 : (tensor<6xf32>) -> tensor<2x1x3xf32>
  return %1 : tensor<2x1x3xf32>
}

// CHECK-LABEL: @reshape_of_broadcast(
func.func @reshape_of_broadcast(%x: tensor<6xf32>) -> tensor<20x2x3xf32> {
  // CHECK-NEXT: hlo.reshape %arg0 : (tensor<6xf32>) -> tensor<2x3xf32>
  // CHECK-NEXT: hlo.view %0 {dims = array<i64: -1, 0, 1>
  %0 = hlo.view %x {dims = array<i64: -1, -1, 0>, offsets = array<i64: 0>, steps = array<i64: 1, 1, 1>} : (tensor<6xf32>) -> tensor<4x5x6xf32>
  %1 = hlo.reshape %0 : (tensor<4x5x6xf32>) -> tensor<20x2x3xf32>
  return %1 : tensor<20x2x3xf32>
}

// CHECK-LABEL: @broadcast_iota(
func.func @broadcast_iota() -> tensor<9x100xi32> {
  // CHECK-NEXT: hlo.iota 1 : tensor<9x100xi32>
  %0 = hlo.iota 0 : tensor<100xi32>
  %1 = hlo.view %0 {dims = array<i64: -1, 0>, offsets = array<i64: 0>, steps = array<i64: 1, 1>} : (tensor<100xi32>) -> tensor<9x100xi32>
  return %1 : tensor<9x100xi32>
}

// CHECK-LABEL: @row_of_iota(
func.func @row_of_iota() -> tensor<100xi32> {
  // CHECK-NEXT: hlo.constant dense<7> : tensor<100xi32>
  %0 = hlo.iota 0 : tensor<9x100xi32>
  %1 = hlo.view %0 {dims = array<i64: 1>, offsets = array<i64: 7, 0>, steps = array<i64: 1>} : (tensor<9x100xi32>) -> tensor<100xi32>
  return %1 : tensor<100xi32>
}

// CHECK-LABEL: @slices_of_concatenate(
func.func @slices_of_concatenate(%a: tensor<3xf32>, %b: tensor<0xf32>, %c: tensor<4xf32>) -> (tensor<4xf32>, tensor<2xf32>) {
  // CHECK-NEXT: %[[BOTH:.*]] = hlo.concatenate %arg0, %arg2
  // CHECK-NEXT: %[[ACROSS:.*]] = hlo.view %[[BOTH]]
  // CHECK-NEXT: return %arg2, %[[ACROSS]]
  %0 = hlo.concatenate %a, %b, %c {dim = 0} : (tensor<3xf32>, tensor<0xf32>, tensor<4xf32>) -> tensor<7xf32>
  %1 = hlo.view %0 {dims = array<i64: 0>, offsets = array<i64: 3>, steps = array<i64: 1>} : (tensor<7xf32>) -> tensor<4xf32>
  %2 = hlo.view %0 {dims = array<i64: 0>, offsets = array<i64: 2>, steps = array<i64: 1>} : (tensor<7xf32>) -> tensor<2xf32>
  return %1, %2 : tensor<4xf32>, tensor<2xf32>
}

// CHECK-LABEL: @slices_of_pad(
func.func @slices_of_pad(%x: tensor<3xf32>, %fill: tensor<f32>) -> (tensor<3xf32>, tensor<2xf32>, tensor<3xf32>) {
  // CHECK-NEXT: %[[PAD:.*]] = hlo.pad
  // CHECK-NEXT: %[[FILL:.*]] = hlo.view %arg1
  // CHECK-NEXT: %[[MIXED:.*]] = hlo.view %[[PAD]]
  // CHECK-NEXT: return %arg0, %[[FILL]], %[[MIXED]]
  %0 = hlo.pad %x, %fill {low = array<i64: 2>, interior = array<i64: 1>} : (tensor<3xf32>, tensor<f32>) -> tensor<8xf32>
  %1 = hlo.view %0 {dims = array<i64: 0>, offsets = array<i64: 2>, steps = array<i64: 2>} : (tensor<8xf32>) -> tensor<3xf32>
  %2 = hlo.view %0 {dims = array<i64: 0>, offsets = array<i64: 0>, steps = array<i64: 1>} : (tensor<8xf32>) -> tensor<2xf32>
  %3 = hlo.view %0 {dims = array<i64: 0>, offsets = array<i64: 2>, steps = array<i64: 1>} : (tensor<8xf32>) -> tensor<3xf32>
  return %1, %2, %3 : tensor<3xf32>, tensor<2xf32>, tensor<3xf32>
}

// CHECK-LABEL: @pads_merge(
func.func @pads_merge(%x: tensor<3xf32>, %fill: tensor<f32>) -> tensor<20xf32> {
  // CHECK-NEXT: hlo.pad %arg0, %arg1 {interior = array<i64: 5>, low = array<i64: 4>}
  // CHECK-NEXT: return
  %0 = hlo.pad %x, %fill {low = array<i64: 1>, interior = array<i64: 1>} : (tensor<3xf32>, tensor<f32>) -> tensor<6xf32>
  %1 = hlo.pad %0, %fill {low = array<i64: 1>, interior = array<i64: 2>} : (tensor<6xf32>, tensor<f32>) -> tensor<20xf32>
  %2 = hlo.pad %1, %fill {low = array<i64: 0>, interior = array<i64: 0>} : (tensor<20xf32>, tensor<f32>) -> tensor<20xf32>
  return %2 : tensor<20xf32>
}

// CHECK-LABEL: @transposes_cancel_across_maps(
func.func @transposes_cancel_across_maps(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  // CHECK-NEXT: hlo.map exp %arg0
  // CHECK-NEXT: hlo.map tanh
  // CHECK-NEXT: return
  %0 = hlo.view %x {dims = array<i64: 1, 0>, offsets = array<i64: 0, 0>, steps = array<i64: 1, 1>} : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %1 = hlo.map exp %0 : (tensor<3x2xf32>) -> tensor<3x2xf32>
  %2 = hlo.map tanh %1 : (tensor<3x2xf32>) -> tensor<3x2xf32>
  %3 = hlo.view %2 {dims = array<i64: 1, 0>, offsets = array<i64: 0, 0>, steps = array<i64: 1, 1>} : (tensor<3x2xf32>) -> tensor<2x3xf32>
  return %3 : tensor<2x3xf32>
}

// CHECK-LABEL: @reshapes_cancel_across_maps(
func.func @reshapes_cancel_across_maps(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  // CHECK-NEXT: hlo.map exp %arg0
  // CHECK-NEXT: return
  %0 = hlo.reshape %x : (tensor<2x3xf32>) -> tensor<6xf32>
  %1 = hlo.map exp %0 : (tensor<6xf32>) -> tensor<6xf32>
  %2 = hlo.reshape %1 : (tensor<6xf32>) -> tensor<2x3xf32>
  return %2 : tensor<2x3xf32>
}

// CHECK-LABEL: @empty_result(
func.func @empty_result(%x: tensor<0x3xf32>) -> tensor<0x3xf32> {
  // CHECK-NEXT: hlo.constant dense<> : tensor<0x3xf32>
  %0 = hlo.map exp %x : (tensor<0x3xf32>) -> tensor<0x3xf32>
  return %0 : tensor<0x3xf32>
}

// CHECK-LABEL: @constant_start_clamps(
func.func @constant_start_clamps(%x: tensor<10xf32>) -> tensor<4xf32> {
  // CHECK-NEXT: hlo.view %arg0 {dims = array<i64: 0>, offsets = array<i64: 6>, steps = array<i64: 1>}
  %start = hlo.constant dense<200> : tensor<ui8>
  %0 = hlo.gather %x, %start {start_dims = array<i64: 0>, dims = array<i64: 0>} : (tensor<10xf32>, tensor<ui8>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @start_of_a_whole_dimension(
func.func @start_of_a_whole_dimension(%x: tensor<10x4xf32>, %i: tensor<i32>, %j: tensor<i32>) -> tensor<4xf32> {
  // CHECK-NEXT: hlo.gather %arg0, %arg1 {dims = array<i64: 1>, start_dims = array<i64: 0>}
  %0 = hlo.gather %x, %i, %j {start_dims = array<i64: 0, 1>, dims = array<i64: 1>} : (tensor<10x4xf32>, tensor<i32>, tensor<i32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @update_of_everything(
func.func @update_of_everything(%x: tensor<4xf32>, %update: tensor<4xf32>, %i: tensor<i32>) -> (tensor<4xf32>, tensor<4xf32>) {
  // Without the clamp, a start other than 0 drops the update.
  // CHECK-NEXT: %[[DROPS:.*]] = hlo.scatter(%arg0) with(%arg1) at(%arg2)
  // CHECK: return %arg1, %[[DROPS]]
  %0 = hlo.scatter(%x) with(%update) at(%i) {start_dims = array<i64: 0>, dims = array<i64: 0>, clamp} : (tensor<4xf32>, tensor<4xf32>, tensor<i32>) -> tensor<4xf32> {
  ^bb0(%old: tensor<f32>, %new: tensor<f32>):
    hlo.yield %new : tensor<f32>
  }
  %1 = hlo.scatter(%x) with(%update) at(%i) {start_dims = array<i64: 0>, dims = array<i64: 0>} : (tensor<4xf32>, tensor<4xf32>, tensor<i32>) -> tensor<4xf32> {
  ^bb0(%old: tensor<f32>, %new: tensor<f32>):
    hlo.yield %new : tensor<f32>
  }
  return %0, %1 : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @rows_need_no_unit_dimension(
func.func @rows_need_no_unit_dimension(%x: tensor<9x4xf32>, %i: tensor<i32>, %j: tensor<i32>) -> tensor<9x4xf32> {
  // CHECK-NEXT: %[[ROW:.*]] = hlo.gather %arg0, %arg1 {dims = array<i64: 1>, start_dims = array<i64: 0>}
  // CHECK-NEXT: %[[NEW:.*]] = hlo.map exp %[[ROW]]
  // CHECK-NEXT: hlo.scatter(%arg0) with(%[[NEW]]) at(%arg2) {dims = array<i64: 1>, start_dims = array<i64: 0>}
  %0 = hlo.gather %x, %i {start_dims = array<i64: 0>, dims = array<i64: 0, 1>} : (tensor<9x4xf32>, tensor<i32>) -> tensor<1x4xf32>
  %1 = hlo.reshape %0 : (tensor<1x4xf32>) -> tensor<4xf32>
  %2 = hlo.map exp %1 : (tensor<4xf32>) -> tensor<4xf32>
  %3 = hlo.reshape %2 : (tensor<4xf32>) -> tensor<1x4xf32>
  %4 = hlo.scatter(%x) with(%3) at(%j) {start_dims = array<i64: 0>, dims = array<i64: 0, 1>} : (tensor<9x4xf32>, tensor<1x4xf32>, tensor<i32>) -> tensor<9x4xf32> {
  ^bb0(%old: tensor<f32>, %new: tensor<f32>):
    hlo.yield %new : tensor<f32>
  }
  return %4 : tensor<9x4xf32>
}
