#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map2 = affine_map<(d0, d1, d2) -> (d2, d1)>
#map3 = affine_map<(d0, d1, d2) -> (d0, d1)>
module attributes {tw.version = 1 : i64} {
  func.func @main(%arg0: tensor<12x8xf32> {tw.name = "A"}, %arg1: tensor<8x16xf32> {tw.name = "B"}) -> (tensor<12x16xf32> {tw.name = "F"}) attributes {loop.symbols = [], loop.work = "11808"} {
    %cst = arith.constant 3.000000e+00 : f32
    %cst_0 = arith.constant 1.000000e+00 : f32
    %c4 = arith.constant 4 : index
    %c3 = arith.constant 3 : index
    %c12 = arith.constant 12 : index
    %cst_1 = arith.constant 0.000000e+00 : f32
    %c16 = arith.constant 16 : index
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %c0 = arith.constant 0 : index
    %cst_2 = arith.constant 2.000000e+00 : f32
    %0 = tensor.empty() : tensor<8x16xf32>
    %1 = scf.for %arg2 = %c0 to %c8 step %c1 iter_args(%arg3 = %0) -> (tensor<8x16xf32>) {
      %extracted_slice = tensor.extract_slice %arg1[%arg2, 0] [1, 16] [1, 1] : tensor<8x16xf32> to tensor<1x16xf32>
      %extracted_slice_3 = tensor.extract_slice %arg3[%arg2, 0] [1, 16] [1, 1] : tensor<8x16xf32> to tensor<1x16xf32>
      %4 = scf.for %arg4 = %c0 to %c16 step %c1 iter_args(%arg5 = %extracted_slice_3) -> (tensor<1x16xf32>) {
        %extracted_slice_4 = tensor.extract_slice %extracted_slice[0, %arg4] [1, 1] [1, 1] : tensor<1x16xf32> to tensor<1x1xf32>
        %extracted_slice_5 = tensor.extract_slice %arg5[0, %arg4] [1, 1] [1, 1] : tensor<1x16xf32> to tensor<1x1xf32>
        %5 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%extracted_slice_4 : tensor<1x1xf32>) outs(%extracted_slice_5 : tensor<1x1xf32>) attrs =  {loop.block = "B_global", loop.layout = ["i1 // 4", "i0", "i1 % 4"], user.storage_scope = "global"} {
        ^bb0(%in: f32, %out: f32):
          %6 = "loop.neighbor"(%in, %c0, %c0) : (f32, index, index) -> f32
          linalg.yield %6 : f32
        } -> tensor<1x1xf32>
        %inserted_slice_6 = tensor.insert_slice %5 into %arg5[0, %arg4] [1, 1] [1, 1] : tensor<1x1xf32> into tensor<1x16xf32>
        scf.yield %inserted_slice_6 : tensor<1x16xf32>
      }
      %inserted_slice = tensor.insert_slice %4 into %arg3[%arg2, 0] [1, 16] [1, 1] : tensor<1x16xf32> into tensor<8x16xf32>
      scf.yield %inserted_slice : tensor<8x16xf32>
    }
    %2 = "loop.output"() {index = 0 : i64} : () -> tensor<12x16xf32>
    %3 = scf.for %arg2 = %c0 to %c12 step %c3 iter_args(%arg3 = %2) -> (tensor<12x16xf32>) {
      %extracted_slice = tensor.extract_slice %arg0[%arg2, 0] [3, 8] [1, 1] : tensor<12x8xf32> to tensor<3x8xf32>
      %4 = tensor.empty() : tensor<3x8xf32>
      %5 = scf.for %arg4 = %c0 to %c3 step %c1 iter_args(%arg5 = %4) -> (tensor<3x8xf32>) {
        %extracted_slice_4 = tensor.extract_slice %extracted_slice[%arg4, 0] [1, 8] [1, 1] : tensor<3x8xf32> to tensor<1x8xf32>
        %extracted_slice_5 = tensor.extract_slice %arg5[%arg4, 0] [1, 8] [1, 1] : tensor<3x8xf32> to tensor<1x8xf32>
        %7 = scf.for %arg6 = %c0 to %c8 step %c1 iter_args(%arg7 = %extracted_slice_5) -> (tensor<1x8xf32>) {
          %extracted_slice_7 = tensor.extract_slice %extracted_slice_4[0, %arg6] [1, 1] [1, 1] : tensor<1x8xf32> to tensor<1x1xf32>
          %extracted_slice_8 = tensor.extract_slice %arg7[0, %arg6] [1, 1] [1, 1] : tensor<1x8xf32> to tensor<1x1xf32>
          %8 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%extracted_slice_7 : tensor<1x1xf32>) outs(%extracted_slice_8 : tensor<1x1xf32>) attrs =  {loop.block = "S"} {
          ^bb0(%in: f32, %out: f32):
            %9 = arith.mulf %in, %cst_2 : f32
            linalg.yield %9 : f32
          } -> tensor<1x1xf32>
          %inserted_slice_9 = tensor.insert_slice %8 into %arg7[0, %arg6] [1, 1] [1, 1] : tensor<1x1xf32> into tensor<1x8xf32>
          scf.yield %inserted_slice_9 : tensor<1x8xf32>
        }
        %inserted_slice_6 = tensor.insert_slice %7 into %arg5[%arg4, 0] [1, 8] [1, 1] : tensor<1x8xf32> into tensor<3x8xf32>
        scf.yield %inserted_slice_6 : tensor<3x8xf32>
      }
      %extracted_slice_3 = tensor.extract_slice %arg3[%arg2, 0] [3, 16] [1, 1] : tensor<12x16xf32> to tensor<3x16xf32>
      %6 = scf.for %arg4 = %c0 to %c16 step %c4 iter_args(%arg5 = %extracted_slice_3) -> (tensor<3x16xf32>) {
        %extracted_slice_4 = tensor.extract_slice %1[0, %arg4] [8, 4] [1, 1] : tensor<8x16xf32> to tensor<8x4xf32>
        %7 = tensor.empty() : tensor<3x4xf32>
        %8 = scf.for %arg6 = %c0 to %c3 step %c1 iter_args(%arg7 = %7) -> (tensor<3x4xf32>) {
          %extracted_slice_7 = tensor.extract_slice %arg7[%arg6, 0] [1, 4] [1, 1] : tensor<3x4xf32> to tensor<1x4xf32>
          %11 = scf.for %arg8 = %c0 to %c4 step %c1 iter_args(%arg9 = %extracted_slice_7) -> (tensor<1x4xf32>) {
            %extracted_slice_9 = tensor.extract_slice %arg9[0, %arg8] [1, 1] [1, 1] : tensor<1x4xf32> to tensor<1x1xf32>
            %12 = linalg.fill {loop.init = "C_update"} ins(%cst_1 : f32) outs(%extracted_slice_9 : tensor<1x1xf32>) -> tensor<1x1xf32>
            %inserted_slice_10 = tensor.insert_slice %12 into %arg9[0, %arg8] [1, 1] [1, 1] : tensor<1x1xf32> into tensor<1x4xf32>
            scf.yield %inserted_slice_10 : tensor<1x4xf32>
          } {loop.kind = "vectorize"}
          %inserted_slice_8 = tensor.insert_slice %11 into %arg7[%arg6, 0] [1, 4] [1, 1] : tensor<1x4xf32> into tensor<3x4xf32>
          scf.yield %inserted_slice_8 : tensor<3x4xf32>
        } {loop.kind = "unroll"}
        %9 = scf.for %arg6 = %c0 to %c8 step %c1 iter_args(%arg7 = %8) -> (tensor<3x4xf32>) {
          %extracted_slice_7 = tensor.extract_slice %5[0, %arg6] [3, 1] [1, 1] : tensor<3x8xf32> to tensor<3x1xf32>
          %extracted_slice_8 = tensor.extract_slice %extracted_slice_4[%arg6, 0] [1, 4] [1, 1] : tensor<8x4xf32> to tensor<1x4xf32>
          %11 = scf.for %arg8 = %c0 to %c3 step %c1 iter_args(%arg9 = %arg7) -> (tensor<3x4xf32>) {
            %extracted_slice_9 = tensor.extract_slice %extracted_slice_7[%arg8, 0] [1, 1] [1, 1] : tensor<3x1xf32> to tensor<1x1xf32>
            %extracted_slice_10 = tensor.extract_slice %arg9[%arg8, 0] [1, 4] [1, 1] : tensor<3x4xf32> to tensor<1x4xf32>
            %12 = scf.for %arg10 = %c0 to %c4 step %c1 iter_args(%arg11 = %extracted_slice_10) -> (tensor<1x4xf32>) {
              %extracted_slice_12 = tensor.extract_slice %extracted_slice_8[0, %arg10] [1, 1] [1, 1] : tensor<1x4xf32> to tensor<1x1xf32>
              %extracted_slice_13 = tensor.extract_slice %arg11[0, %arg10] [1, 1] [1, 1] : tensor<1x4xf32> to tensor<1x1xf32>
              %13 = linalg.generic {indexing_maps = [#map1, #map2, #map3], iterator_types = ["parallel", "parallel", "reduction"]} ins(%extracted_slice_9, %extracted_slice_12 : tensor<1x1xf32>, tensor<1x1xf32>) outs(%extracted_slice_13 : tensor<1x1xf32>) attrs =  {loop.block = "C_update"} {
              ^bb0(%in: f32, %in_15: f32, %out: f32):
                %14 = arith.mulf %in, %in_15 fastmath<contract> : f32
                %15 = arith.addf %out, %14 fastmath<contract> : f32
                linalg.yield %15 : f32
              } -> tensor<1x1xf32>
              %inserted_slice_14 = tensor.insert_slice %13 into %arg11[0, %arg10] [1, 1] [1, 1] : tensor<1x1xf32> into tensor<1x4xf32>
              scf.yield %inserted_slice_14 : tensor<1x4xf32>
            } {loop.kind = "vectorize"}
            %inserted_slice_11 = tensor.insert_slice %12 into %arg9[%arg8, 0] [1, 4] [1, 1] : tensor<1x4xf32> into tensor<3x4xf32>
            scf.yield %inserted_slice_11 : tensor<3x4xf32>
          } {loop.kind = "unroll"}
          scf.yield %11 : tensor<3x4xf32>
        } {user.note = "kept"}
        %extracted_slice_5 = tensor.extract_slice %arg5[0, %arg4] [3, 4] [1, 1] : tensor<3x16xf32> to tensor<3x4xf32>
        %10 = scf.for %arg6 = %c0 to %c3 step %c1 iter_args(%arg7 = %extracted_slice_5) -> (tensor<3x4xf32>) {
          %extracted_slice_7 = tensor.extract_slice %9[%arg6, 0] [1, 4] [1, 1] : tensor<3x4xf32> to tensor<1x4xf32>
          %extracted_slice_8 = tensor.extract_slice %arg7[%arg6, 0] [1, 4] [1, 1] : tensor<3x4xf32> to tensor<1x4xf32>
          %11 = scf.for %arg8 = %c0 to %c4 step %c1 iter_args(%arg9 = %extracted_slice_8) -> (tensor<1x4xf32>) {
            %extracted_slice_10 = tensor.extract_slice %extracted_slice_7[0, %arg8] [1, 1] [1, 1] : tensor<1x4xf32> to tensor<1x1xf32>
            %extracted_slice_11 = tensor.extract_slice %arg9[0, %arg8] [1, 1] [1, 1] : tensor<1x4xf32> to tensor<1x1xf32>
            %12 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%extracted_slice_10 : tensor<1x1xf32>) outs(%extracted_slice_11 : tensor<1x1xf32>) attrs =  {loop.block = "E"} {
            ^bb0(%in: f32, %out: f32):
              %13 = arith.maximumf %in, %cst_1 fastmath<nsz> : f32
              %14 = arith.addf %13, %cst_0 : f32
              %15 = arith.mulf %14, %cst : f32
              linalg.yield %15 : f32
            } -> tensor<1x1xf32>
            %inserted_slice_12 = tensor.insert_slice %12 into %arg9[0, %arg8] [1, 1] [1, 1] : tensor<1x1xf32> into tensor<1x4xf32>
            scf.yield %inserted_slice_12 : tensor<1x4xf32>
          }
          %inserted_slice_9 = tensor.insert_slice %11 into %arg7[%arg6, 0] [1, 4] [1, 1] : tensor<1x4xf32> into tensor<3x4xf32>
          scf.yield %inserted_slice_9 : tensor<3x4xf32>
        }
        %inserted_slice_6 = tensor.insert_slice %10 into %arg5[0, %arg4] [3, 4] [1, 1] : tensor<3x4xf32> into tensor<3x16xf32>
        scf.yield %inserted_slice_6 : tensor<3x16xf32>
      }
      %inserted_slice = tensor.insert_slice %6 into %arg3[%arg2, 0] [3, 16] [1, 1] : tensor<3x16xf32> into tensor<12x16xf32>
      scf.yield %inserted_slice : tensor<12x16xf32>
    } {loop.kind = "parallel"}
    return %3 : tensor<12x16xf32>
  }
}
