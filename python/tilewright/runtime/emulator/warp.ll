; The warp-wide instructions, after the PTX ISA.
;
; Each lane puts its operands on a board, waits for the others, and then works out its own result. A lane may
; go on to its next such instruction while others still read, so two boards take turns.
; A fragment is an 8x8 matrix of which lane l holds row l / 4, at columns 2 (l % 4) and the next.

@boards = internal global [2 x [2048 x i8]] zeroinitializer, align 64
@turn = internal global i64 0

define internal void @turn_board() {
  %before = load i64, ptr @turn
  %after = xor i64 %before, 1
  store i64 %after, ptr @turn
  ret void
}

define internal ptr @board() {
  %turn = load i64, ptr @turn
  %board = getelementptr [2048 x i8], ptr @boards, i64 %turn
  ret ptr %board
}

define internal i32 @lane() {
  %thread = load i32, ptr $thread
  %lane = and i32 %thread, 31
  ret i32 %lane
}

; A block's last warp may have fewer than 32.
define internal i32 @lane_count() {
  %thread = load i32, ptr $thread
  %threads = load i32, ptr $threads
  %first = and i32 %thread, -32
  %left = sub i32 %threads, %first
  %count = call i32 @llvm.umin.i32(i32 %left, i32 32)
  ret i32 %count
}

define internal void @need_lane(i32 %lane) {
  %count = call i32 @lane_count()
  %exists = icmp ult i32 %lane, %count
  br i1 %exists, label %done, label %missing
missing:
  %detail = zext i32 %lane to i64
  call void @fail(i64 $MISSING_LANE, i64 %detail)
  unreachable
done:
  ret void
}

define internal void @need_whole_mask(i32 %mask) {
  %left_out = xor i32 %mask, -1
  %named = call i32 @llvm.cttz.i32(i32 %left_out, i1 false)
  %count = call i32 @lane_count()
  %whole = icmp uge i32 %named, %count
  br i1 %whole, label %done, label %partial
partial:
  %detail = zext i32 %mask to i64
  call void @fail(i64 $PARTIAL_MASK, i64 %detail)
  unreachable
done:
  ret void
}

define void @tw_sync_warp(i32 %mask) {
  call void @need_whole_mask(i32 %mask)
  call void @meet(i64 4)
  ret void
}

; The modes are 0 up, 1 down, 2 butterfly and 3 index. Also returns whether the source lane was in range.
define { i32, i1 } @tw_shuffle(i32 %mode, i32 %mask, i32 %value, i32 %operand, i32 %control) {
  call void @need_whole_mask(i32 %mask)
  %board = call ptr @board()
  %lane = call i32 @lane()
  %mine = getelementptr i32, ptr %board, i32 %lane
  store i32 %value, ptr %mine
  call void @meet(i64 3)
  %step = and i32 %operand, 31
  %shifted = lshr i32 %control, 8
  %segment = and i32 %shifted, 31
  %within = xor i32 %segment, 31
  %lowest = and i32 %lane, %segment
  %clamp = and i32 %control, %within
  %limit = or i32 %lowest, %clamp
  %up = sub i32 %lane, %step
  %down = add i32 %lane, %step
  %butterfly = xor i32 %lane, %step
  %position = and i32 %step, %within
  %indexed = or i32 %lowest, %position
  %one = insertelement <4 x i32> poison, i32 %up, i32 0
  %two = insertelement <4 x i32> %one, i32 %down, i32 1
  %three = insertelement <4 x i32> %two, i32 %butterfly, i32 2
  %four = insertelement <4 x i32> %three, i32 %indexed, i32 3
  %wanted = extractelement <4 x i32> %four, i32 %mode
  %is_up = icmp eq i32 %mode, 0
  %above = icmp sge i32 %wanted, %limit
  %below = icmp sle i32 %wanted, %limit
  %in_range = select i1 %is_up, i1 %above, i1 %below
  %source = select i1 %in_range, i32 %wanted, i32 %lane
  call void @need_lane(i32 %source)
  %theirs = getelementptr i32, ptr %board, i32 %source
  %result = load i32, ptr %theirs
  %half = insertvalue { i32, i1 } poison, i32 %result, 0
  %both = insertvalue { i32, i1 } %half, i1 %in_range, 1
  ret { i32, i1 } %both
}

; ldmatrix: each of the first 8 * count lanes names a row. The board gets the rows, and then their banks.
define ptr @tw_load_matrices(ptr %row, i32 %count) {
entry:
  call void @need_lane(i32 31)
  %board = call ptr @board()
  %banks = getelementptr i8, ptr %board, i64 512
  %lane = call i32 @lane()
  %matrix = lshr i32 %lane, 3
  %used = icmp ult i32 %matrix, %count
  br i1 %used, label %fetch, label %wait
fetch:
  %real = call ptr @tw_read(ptr %row, i64 16, i64 16)
  %mine = getelementptr [16 x i8], ptr %board, i32 %lane
  call void @llvm.memcpy.p0.p0.i64(ptr %mine, ptr %real, i64 16, i1 false)
  %address = ptrtoint ptr %row to i64
  %my_banks = getelementptr i64, ptr %banks, i32 %lane
  store i64 %address, ptr %my_banks
  br label %wait
wait:
  call void @meet(i64 3)
  br i1 %used, label %compare, label %done
compare:
  ; A row conflicts if an earlier row of its matrix is elsewhere in the same four banks.
  %own = ptrtoint ptr %row to i64
  %own_first = insertelement <8 x i64> poison, i64 %own, i32 0
  %owns = shufflevector <8 x i64> %own_first, <8 x i64> poison, <8 x i32> zeroinitializer
  %rows_at = getelementptr [8 x i64], ptr %banks, i32 %matrix
  %rows = load <8 x i64>, ptr %rows_at
  %apart = xor <8 x i64> %rows, %owns
  %banks_apart = and <8 x i64> %apart, splat (i64 127)
  %same_banks = icmp eq <8 x i64> %banks_apart, zeroinitializer
  %elsewhere = icmp ugt <8 x i64> %owns, %rows
  %clashes = and <8 x i1> %same_banks, %elsewhere
  %clash = call i1 @llvm.vector.reduce.or.v8i1(<8 x i1> %clashes)
  %increase = zext i1 %clash to i64
  %before = load i64, ptr $bank_conflicts
  %after = add i64 %before, %increase
  store i64 %after, ptr $bank_conflicts
  br label %done
done:
  ret ptr %board
}

; This lane's register of one of the matrices that tw_load_matrices has put on a board.
define i32 @tw_fragment(ptr %board, i32 %matrix, i1 %transposed) {
entry:
  %lane = call i32 @lane()
  %elements = getelementptr [64 x i16], ptr %board, i32 %matrix
  br i1 %transposed, label %down, label %along
along:
  %pair_at = getelementptr i32, ptr %elements, i32 %lane
  %pair = load i32, ptr %pair_at
  ret i32 %pair
down:
  %column = lshr i32 %lane, 2
  %row_pair = and i32 %lane, 3
  %low_at = getelementptr [16 x i16], ptr %elements, i32 %row_pair, i32 %column
  %high_at = getelementptr i16, ptr %low_at, i32 8
  %low = load i16, ptr %low_at
  %high = load i16, ptr %high_at
  %half = insertelement <2 x i16> poison, i16 %low, i32 0
  %both = insertelement <2 x i16> %half, i16 %high, i32 1
  %packed = bitcast <2 x i16> %both to i32
  ret i32 %packed
}

; For mma.m16n8k16, puts a fragment in a 24x16 matrix on the board: A, and below it B transposed.
define void @tw_put_fragment(i32 %first_row, i32 %first_column, <2 x float> %pair) {
  %board = call ptr @board()
  %lane = call i32 @lane()
  %row = lshr i32 %lane, 2
  %column_pair = and i32 %lane, 3
  %corner = getelementptr [16 x float], ptr %board, i32 %first_row, i32 %first_column
  %mine = getelementptr [8 x <2 x float>], ptr %corner, i32 %row, i32 %column_pair
  store <2 x float> %pair, ptr %mine
  ret void
}

define ptr @tw_exchange_fragments() {
  call void @need_lane(i32 31)
  %board = call ptr @board()
  call void @meet(i64 3)
  ret ptr %board
}

; One of this lane's four sums.
define float @tw_multiply(ptr %board, i32 %first_row, i32 %first_column, float %sum) {
  %lane = call i32 @lane()
  %group = lshr i32 %lane, 2
  %row = add i32 %first_row, %group
  %doubled = shl i32 %lane, 1
  %pair = and i32 %doubled, 6
  %column = add i32 %first_column, %pair
  %below = add i32 %column, 16
  %a_at = getelementptr <16 x float>, ptr %board, i32 %row
  %b_at = getelementptr <16 x float>, ptr %board, i32 %below
  %a = load <16 x float>, ptr %a_at
  %b = load <16 x float>, ptr %b_at
  %products = fmul <16 x float> %a, %b
  %total = call reassoc float @llvm.vector.reduce.fadd.v16f32(float %sum, <16 x float> %products)
  ret float %total
}
