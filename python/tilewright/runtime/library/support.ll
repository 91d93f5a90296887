; What a shared library needs in the place of Python and of libgcc. assemble.py fills in the names that
; start with a dollar sign.

declare i32 @sched_getaffinity(i32, i64, ptr)
declare i32 @madvise(i64, i64, i32)
declare void @tw_reset_pool()
; glibc's pthread_atfork is not in its shared library, and calls this.
declare extern_weak i32 @__register_atfork(ptr, ptr, ptr, ptr)

@watching = internal global i32 0

; The child of a fork has none of the pool's threads.
define void @tw_watch_forks() {
  %was_watching = atomicrmw xchg ptr @watching, i32 1 monotonic
  %is_first = icmp eq i32 %was_watching, 0
  %can = icmp ne ptr @__register_atfork, null
  %now = and i1 %is_first, %can
  br i1 %now, label %register, label %return
register:
  call i32 @__register_atfork(ptr null, ptr null, ptr @tw_reset_pool, ptr null)
  br label %return
return:
  ret void
}

; Asks for the 2 MiB pages that lie wholly within this memory. It is only advice, so it may fail.
define void @tw_prefer_huge_pages(i64 %address, i64 %bytes) {
  %raised = add i64 %address, u0x1FFFFF
  %start = and i64 %raised, -2097152
  %past = add i64 %address, %bytes
  %end = and i64 %past, -2097152
  %length = call i64 @llvm.usub.sat.i64(i64 %end, i64 %start)
  call i32 @madvise(i64 %start, i64 %length, i32 14) ; MADV_HUGEPAGE
  ret void
}

; The CPUs in the process's affinity mask.
define i64 @tw_cpu_count() {
entry:
  %mask = alloca [128 x i64]
  call void @llvm.memset.p0.i64(ptr %mask, i8 0, i64 1024, i1 false)
  call i32 @sched_getaffinity(i32 0, i64 1024, ptr %mask)
  br label %count
count:
  %position = phi i64 [ 0, %entry ], [ %next, %count ]
  %before = phi i64 [ 0, %entry ], [ %sum, %count ]
  %place = getelementptr i64, ptr %mask, i64 %position
  %word = load i64, ptr %place
  %bits = call i64 @llvm.ctpop.i64(i64 %word)
  %sum = add i64 %before, %bits
  %next = add i64 %position, 1
  %more = icmp ult i64 %next, 128
  br i1 %more, label %count, label %return
return:
  %some = call i64 @llvm.umax.i64(i64 %sum, i64 1)
  %threads = call i64 @llvm.umin.i64(i64 %some, i64 $max_threads)
  ret i64 %threads
}

; The first other span that shares a byte with span `own`, or else `count`. A span is a start and an end.
define i64 @tw_find_overlap(ptr %spans, i64 %count, i64 %own) {
entry:
  %own.at = getelementptr <2 x i64>, ptr %spans, i64 %own
  %own.span = load <2 x i64>, ptr %own.at, align 8
  br label %test
test:
  %other = phi i64 [ 0, %entry ], [ %next, %compare ]
  %more = icmp ult i64 %other, %count
  br i1 %more, label %compare, label %return
compare:
  %other.at = getelementptr <2 x i64>, ptr %spans, i64 %other
  %other.span = load <2 x i64>, ptr %other.at, align 8
  %later = call <2 x i64> @llvm.umax.v2i64(<2 x i64> %own.span, <2 x i64> %other.span)
  %earlier = call <2 x i64> @llvm.umin.v2i64(<2 x i64> %own.span, <2 x i64> %other.span)
  %start = extractelement <2 x i64> %later, i32 0
  %end = extractelement <2 x i64> %earlier, i32 1
  %meet = icmp ult i64 %start, %end
  %differ = icmp ne i64 %other, %own
  %found = and i1 %meet, %differ
  %next = add i64 %other, 1
  br i1 %found, label %return, label %test
return:
  ret i64 %other
}

; LLVM calls these two on an x86-64 CPU that can't convert float16 itself.

define float @__extendhfsf2(half %value) {
  %short = bitcast half %value to i16
  %bits = zext i16 %short to i32
  %magnitude = and i32 %bits, u0x7FFF
  %shifted = shl i32 %magnitude, 13
  %normal = add i32 %shifted, u0x38000000 ; The difference of the two exponent biases.
  %special = or i32 %shifted, u0x7F800000
  %steps = sitofp i32 %magnitude to float
  %tiny = fmul float %steps, 0x3E70000000000000 ; 2 ** -24
  %subnormal = bitcast float %tiny to i32
  %is_special = icmp uge i32 %magnitude, u0x7C00
  %is_subnormal = icmp ult i32 %magnitude, u0x0400
  %large = select i1 %is_special, i32 %special, i32 %normal
  %unsigned = select i1 %is_subnormal, i32 %subnormal, i32 %large
  %sign = and i32 %bits, u0x8000
  %wide_sign = shl i32 %sign, 16
  %signed = or i32 %unsigned, %wide_sign
  %result = bitcast i32 %signed to float
  ret float %result
}

define half @__truncsfhf2(float %value) {
  %bits = bitcast float %value to i32
  %magnitude = and i32 %bits, u0x7FFFFFFF
  ; Just under half a step, and one more if the step below is odd, rounds to the nearest even.
  %kept = lshr i32 %magnitude, 13
  %odd = and i32 %kept, 1
  %rebiased = sub i32 %magnitude, u0x37FFF001
  %raised = add i32 %rebiased, %odd
  %rounded = lshr i32 %raised, 13
  %normal = call i32 @llvm.umin.i32(i32 %rounded, i32 u0x7C00)
  ; Beside 0.5, the steps of a float are those of a subnormal float16.
  %absolute = bitcast i32 %magnitude to float
  %sum = fadd float %absolute, 0.5
  %sum_bits = bitcast float %sum to i32
  %subnormal = sub i32 %sum_bits, u0x3F000000
  %is_subnormal = icmp ult i32 %magnitude, u0x38800000
  %is_nan = icmp ugt i32 %magnitude, u0x7F800000
  %number = select i1 %is_subnormal, i32 %subnormal, i32 %normal
  %unsigned = select i1 %is_nan, i32 u0x7E00, i32 %number
  %top = lshr i32 %bits, 16
  %sign = and i32 %top, u0x8000
  %signed = or i32 %unsigned, %sign
  %short = trunc i32 %signed to i16
  %result = bitcast i16 %short to half
  ret half %result
}
