// RUN: ferry-opt --stablehlo-legalize --split-input-file %s | FileCheck %s

// A sorted iota is the permutation itself.
// CHECK: %0 = hlo.map abs %arg0
// CHECK-NEXT: %1 = hlo.argsort %0 {descending} {{.*}} -> tensor<9xi32>
// CHECK-NEXT: hlo.view %1
!s = tensor<f32>
func.func @main(%x: tensor<9xf32>) -> tensor<3xi32> {
  %iota = stablehlo.iota dim = 0 : tensor<9xi32>
  %0:2 = "stablehlo.sort"(%x, %iota) ({
  ^bb0(%a: !s, %b: !s, %i: tensor<i32>, %j: tensor<i32>):
    %left = stablehlo.abs %a : !s
    %right = stablehlo.abs %b : !s
    %less = stablehlo.compare LT, %right, %left, TOTALORDER : (!s, !s) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<9xf32>, tensor<9xi32>) -> (tensor<9xf32>, tensor<9xi32>)
  %1 = stablehlo.slice %0#1 [0:3] : (tensor<9xi32>) -> tensor<3xi32>
  return %1 : tensor<3xi32>
}

// -----

// CHECK: %0 = hlo.argsort %arg1 {descending}
// CHECK-NEXT: %1 = hlo.gather %arg0, %0
// CHECK-NEXT: %2 = hlo.argsort %1 :
// CHECK-NEXT: %3 = hlo.gather %0, %2
!s = tensor<i32>
!t = tensor<9xi32>
func.func @main(%x: !t, %y: !t) -> !t {
  %0:2 = "stablehlo.sort"(%x, %y) ({
  ^bb0(%a: !s, %b: !s, %c: !s, %d: !s):
    %first = stablehlo.compare LT, %a, %b : (!s, !s) -> tensor<i1>
    %equal = stablehlo.compare EQ, %a, %b : (!s, !s) -> tensor<i1>
    %second = stablehlo.compare GT, %c, %d : (!s, !s) -> tensor<i1>
    %tie = stablehlo.and %equal, %second : tensor<i1>
    %less = stablehlo.or %first, %tie : tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (!t, !t) -> (!t, !t)
  return %0#1 : !t
}

// -----

// CHECK-NOT: hlo.argsort
// CHECK: hlo.while
!s = tensor<i32>
func.func @main(%x: tensor<9xi32>, %zero: !s) -> tensor<9xi32> {
  %0 = "stablehlo.sort"(%x) ({
  ^bb0(%a: !s, %b: !s):
    %difference = stablehlo.subtract %a, %b : !s
    %less = stablehlo.compare LT, %difference, %zero : (!s, !s) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<9xi32>) -> tensor<9xi32>
  return %0 : tensor<9xi32>
}
