// RUN: ferry-opt --hlo-lay-out-invariants %s | FileCheck %s --check-prefix=LAYOUT
// RUN: ferry-opt --hlo-sink-sources %s | FileCheck %s --check-prefix=SINK

!v = tensor<32xf32>
!m = tensor<32x32xf32>

// LAYOUT: %[[T:.*]] = hlo.view %arg0 {dims = array<i64: 1, 0>
// LAYOUT-NEXT: hlo.while
// LAYOUT: hlo.dot %[[T]], %{{.*}} {lhs_dims = array<i64: 1, 0>

// SINK: func.func
// SINK-NEXT: hlo.while
// SINK: %[[IOTA:.*]] = hlo.iota
// SINK-NEXT: hlo.map add %{{.*}}, %[[IOTA]]
func.func @main(%matrix: !m, %x: !v, %more: tensor<i1>) -> !v {
  %steps = hlo.iota 0 : !v
  %0 = hlo.while(%x) : (!v) -> !v {
  ^bb0(%state: !v):
    hlo.yield %more : tensor<i1>
  } do {
  ^bb0(%state: !v):
    %1 = hlo.dot %matrix, %state {lhs_dims = array<i64: 0, 1>, rhs_dims = array<i64: 1>} : (!m, !v) -> !v
    %2 = hlo.map add %1, %steps : (!v, !v) -> !v
    hlo.yield %2 : !v
  }
  return %0 : !v
}
