module attributes {transform.with_named_sequence, tw.loop_steps = "df2f9211d37e8580", tw.trace_version = 1 : i64} {
  transform.named_sequence @trace(%arg0: !transform.any_op {transform.readonly}) {
    %0 = transform.param.constant ["GetBlock", [], ["C", "main"], ["b0"]] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %0 : !transform.any_op, !transform.any_param
    %1 = transform.param.constant ["GetProducers", ["b0"], [], ["b1"]] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %1 : !transform.any_op, !transform.any_param
    %2 = transform.param.constant ["GetConsumers", ["b0"], [], ["b2"]] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %2 : !transform.any_op, !transform.any_param
    %3 = transform.param.constant ["GetBlock", [], ["root", "main"], ["b3"]] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %3 : !transform.any_op, !transform.any_param
    %4 = transform.param.constant ["GetChildBlocks", ["b3"], [], ["b4", "b5", "b6", "b7", "b8"]] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %4 : !transform.any_op, !transform.any_param
    %5 = transform.param.constant ["ComputeInline", ["b2"], [], []] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %5 : !transform.any_op, !transform.any_param
    %6 = transform.param.constant ["ReverseComputeInline", ["b8"], [], []] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %6 : !transform.any_op, !transform.any_param
    %7 = transform.param.constant ["TransformLayout", ["b0"], [["read", 1], ["i1 // 4", "i0", "i1 % 4"], unit], []] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %7 : !transform.any_op, !transform.any_param
    %8 = transform.param.constant ["GetLoops", ["b0"], [], ["l9", "l10", "l11"]] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %8 : !transform.any_op, !transform.any_param
    %9 = transform.param.constant ["SamplePerfectTile", ["l9"], [2, 16], ["v12", "v13"]] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %9 : !transform.any_op, !transform.any_param
    %10 = transform.tune.knob<"step9"> = [4, 3] from options = [[4, 3]] -> !transform.any_param
    %11 = transform.param.constant ["Split", ["l9", "v12", "v13"], [true, false], ["l14", "l15"]] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %11 : !transform.any_op, !transform.any_param
    %12 = transform.param.constant ["SampleCategorical", [], [[2, 4, 8], [2.500000e-01, 5.000000e-01, 2.500000e-01]], ["v16"]] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %12 : !transform.any_op, !transform.any_param
    %13 = transform.tune.knob<"step11"> = 1 : i64 from options = [0, 1, 2] -> !transform.any_param
    %14 = transform.param.constant ["Split", ["l10", unit, "v16"], [true, false], ["l17", "l18"]] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %14 : !transform.any_op, !transform.any_param
    %15 = transform.param.constant ["Reorder", ["l14", "l17", "l11", "l15", "l18"], [], []] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %15 : !transform.any_op, !transform.any_param
    %16 = transform.param.constant ["GetBlock", [], ["E", "main"], ["b19"]] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %16 : !transform.any_op, !transform.any_param
    %17 = transform.param.constant ["ReverseComputeAt", ["b19", "l17"], [false, -1], []] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %17 : !transform.any_op, !transform.any_param
    %18 = transform.param.constant ["SampleComputeLocation", ["b1"], [], ["l20"]] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %18 : !transform.any_op, !transform.any_param
    %19 = transform.tune.knob<"step16"> = 0 : i64 from options = [0] -> !transform.any_param
    %20 = transform.param.constant ["ComputeAt", ["b1", "l20"], [false, -1], []] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %20 : !transform.any_op, !transform.any_param
    %21 = transform.param.constant ["Annotate", ["l11", "\22kept\22"], ["note"], []] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %21 : !transform.any_op, !transform.any_param
    %22 = transform.param.constant ["Annotate", ["b0", 3], ["gone"], []] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %22 : !transform.any_op, !transform.any_param
    %23 = transform.param.constant ["Unannotate", ["b0"], ["gone"], []] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %23 : !transform.any_op, !transform.any_param
    %24 = transform.param.constant ["EnterPostproc", [], [], []] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %24 : !transform.any_op, !transform.any_param
    %25 = transform.param.constant ["Parallel", ["l14"], [], []] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %25 : !transform.any_op, !transform.any_param
    %26 = transform.param.constant ["Unroll", ["l15"], [], []] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %26 : !transform.any_op, !transform.any_param
    %27 = transform.param.constant ["Vectorize", ["l18"], [], []] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %27 : !transform.any_op, !transform.any_param
    %28 = transform.param.constant ["DecomposeReduction", ["b0", "l11"], [], ["b21"]] -> !transform.any_param
    transform.annotate %arg0 "tw.step" = %28 : !transform.any_op, !transform.any_param
    transform.yield 
  }
  transform.named_sequence @__transform_main(%arg0: !transform.any_op {transform.readonly}) {
    %0 = transform.structured.match attributes {sym_name = "main"} in %arg0 : (!transform.any_op) -> !transform.any_op
    %1 = transform.structured.match attributes {loop.block = "S"} in %0 : (!transform.any_op) -> !transform.any_op
    %2 = transform.structured.match attributes {loop.block = "B_global"} in %0 : (!transform.any_op) -> !transform.any_op
    %3 = transform.structured.match attributes {loop.block = "C_update"} in %0 : (!transform.any_op) -> !transform.any_op
    %4 = transform.structured.match attributes {loop.block = "E"} in %0 : (!transform.any_op) -> !transform.any_op
    %5 = transform.structured.match attributes {loop.init = "C_update"} in %0 : (!transform.any_op) -> !transform.any_op
    %tiled_linalg_op, %loops = transform.structured.tile_using_for %4 tile_sizes [3] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %6 = transform.param.constant "parallel" -> !transform.any_param
    transform.annotate %loops "loop.kind" = %6 : !transform.any_op, !transform.any_param
    transform.apply_patterns to %loops {
      transform.apply_patterns.memref.resolve_ranked_shaped_type_result_dims
    } : !transform.any_op
    transform.apply_cse to %loops : !transform.any_op
    %fused_op, %new_containing_op = transform.structured.fuse_into_containing_op %3 into %loops : (!transform.any_op, !transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.apply_patterns to %new_containing_op {
      transform.apply_patterns.memref.resolve_ranked_shaped_type_result_dims
    } : !transform.any_op
    transform.apply_cse to %new_containing_op : !transform.any_op
    %fused_op_0, %new_containing_op_1 = transform.structured.fuse_into_containing_op %5 into %new_containing_op : (!transform.any_op, !transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.apply_patterns to %new_containing_op_1 {
      transform.apply_patterns.memref.resolve_ranked_shaped_type_result_dims
    } : !transform.any_op
    transform.apply_cse to %new_containing_op_1 : !transform.any_op
    %fused_op_2, %new_containing_op_3 = transform.structured.fuse_into_containing_op %1 into %new_containing_op_1 : (!transform.any_op, !transform.any_op) -> (!transform.any_op, !transform.any_op)
    %tiled_linalg_op_4, %loops_5 = transform.structured.tile_using_for %tiled_linalg_op tile_sizes [0, 4] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.apply_patterns to %loops_5 {
      transform.apply_patterns.memref.resolve_ranked_shaped_type_result_dims
    } : !transform.any_op
    transform.apply_cse to %loops_5 : !transform.any_op
    %fused_op_6, %new_containing_op_7 = transform.structured.fuse_into_containing_op %fused_op into %loops_5 : (!transform.any_op, !transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.apply_patterns to %new_containing_op_7 {
      transform.apply_patterns.memref.resolve_ranked_shaped_type_result_dims
    } : !transform.any_op
    transform.apply_cse to %new_containing_op_7 : !transform.any_op
    %fused_op_8, %new_containing_op_9 = transform.structured.fuse_into_containing_op %fused_op_0 into %new_containing_op_7 : (!transform.any_op, !transform.any_op) -> (!transform.any_op, !transform.any_op)
    %tiled_linalg_op_10, %loops_11 = transform.structured.tile_using_for %tiled_linalg_op_4 tile_sizes [1] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %tiled_linalg_op_12, %loops_13 = transform.structured.tile_using_for %tiled_linalg_op_10 tile_sizes [0, 1] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %tiled_linalg_op_14, %loops_15 = transform.structured.tile_using_for %fused_op_6 tile_sizes [0, 0, 1] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %7 = transform.param.constant "kept" -> !transform.any_param
    transform.annotate %loops_15 "user.note" = %7 : !transform.any_op, !transform.any_param
    %tiled_linalg_op_16, %loops_17 = transform.structured.tile_using_for %tiled_linalg_op_14 tile_sizes [1] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %8 = transform.param.constant "unroll" -> !transform.any_param
    transform.annotate %loops_17 "loop.kind" = %8 : !transform.any_op, !transform.any_param
    %tiled_linalg_op_18, %loops_19 = transform.structured.tile_using_for %tiled_linalg_op_16 tile_sizes [0, 1] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %9 = transform.param.constant "vectorize" -> !transform.any_param
    transform.annotate %loops_19 "loop.kind" = %9 : !transform.any_op, !transform.any_param
    %tiled_linalg_op_20, %loops_21 = transform.structured.tile_using_for %fused_op_8 tile_sizes [1] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %10 = transform.param.constant "unroll" -> !transform.any_param
    transform.annotate %loops_21 "loop.kind" = %10 : !transform.any_op, !transform.any_param
    %tiled_linalg_op_22, %loops_23 = transform.structured.tile_using_for %tiled_linalg_op_20 tile_sizes [0, 1] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %11 = transform.param.constant "vectorize" -> !transform.any_param
    transform.annotate %loops_23 "loop.kind" = %11 : !transform.any_op, !transform.any_param
    %12 = transform.param.constant "global" -> !transform.any_param
    transform.annotate %2 "user.storage_scope" = %12 : !transform.any_op, !transform.any_param
    %tiled_linalg_op_24, %loops_25 = transform.structured.tile_using_for %2 tile_sizes [1] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %tiled_linalg_op_26, %loops_27 = transform.structured.tile_using_for %tiled_linalg_op_24 tile_sizes [0, 1] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %tiled_linalg_op_28, %loops_29 = transform.structured.tile_using_for %fused_op_2 tile_sizes [1] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %tiled_linalg_op_30, %loops_31 = transform.structured.tile_using_for %tiled_linalg_op_28 tile_sizes [0, 1] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.apply_patterns to %0 {
      transform.apply_patterns.canonicalization
      transform.apply_patterns.tensor.fold_tensor_empty
    } : !transform.any_op
    transform.yield 
  }
}
