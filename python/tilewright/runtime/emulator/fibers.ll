; Runs the blocks of a launch one after another. native.py fills in the names that start with a dollar sign.
;
; Each thread is a fiber, which runs until it stops at a barrier, at a warp-wide instruction or at its end.
; A warp's lanes take turns until they reach a barrier, and then the next warp starts. All must stop at the
; same instruction. A stop is (site << 3) | kind, where the kind is
;   0 the end   1 a fault   2 a barrier   3 an exchange between lanes   4 a warp sync

%Thread = type { ptr, i64, i64 } ; Its stack pointer, its copies in flight, and the groups it has committed.

@tw_launch = hidden global [$launch_words x i64] zeroinitializer
@threads = internal global [1024 x %Thread] zeroinitializer
@scheduler = internal global ptr null
@stopped = internal global i64 0

@clock = internal global i64 0       ; The stamp of this block's thread 0, now.
@now = internal global i64 0         ; The stamp of the running thread.
@block_since = internal global i64 0 ; The clock just after the last barrier.
@warp_since = internal global i64 0  ; The same for the running warp's last sync.

declare void @tw_enter(i64, ptr)

define internal void @switch(ptr %save, ptr %to) naked noinline nounwind {
  call void asm sideeffect "$switch_stacks", ""()
  unreachable
}

define void @tw_emulate(ptr %launch) {
entry:
  call void @llvm.memcpy.p0.p0.i64(ptr @tw_launch, ptr %launch, i64 $launch_bytes, i1 false)
  br label %run
run:
  %ok = call i1 @run_block()
  br i1 %ok, label %next, label %done
next:
  %block = load i64, ptr $block
  %following = add i64 %block, 1
  store i64 %following, ptr $block
  %end = load i64, ptr $end_block
  %more = icmp ult i64 %following, %end
  br i1 %more, label %run, label %done
done:
  call void @llvm.memcpy.p0.p0.i64(ptr %launch, ptr @tw_launch, i64 $launch_bytes, i1 false)
  ret void
}

define internal i1 @run_block() {
entry:
  call void @clear_shared()
  call void @start_threads()
  %count = load i64, ptr $threads
  %block = load i64, ptr $block
  %number = add i64 %block, 1
  %start = shl i64 %number, $block_shift
  store i64 %start, ptr @clock
  br label %phase
phase:
  %since = call i64 @tick()
  store i64 %since, ptr @block_since
  br label %warp
warp:
  %first = phi i64 [0, %phase], [%next, %agreed]
  %earlier = phi i64 [0, %phase], [%stop, %agreed]
  %stop = call i64 @run_warp(i64 %first)
  %ok = call i1 @agrees(i64 %stop, i64 %first, i64 %earlier, i64 0)
  br i1 %ok, label %agreed, label %failed
agreed:
  %next = add i64 %first, 32
  %more = icmp ult i64 %next, %count
  br i1 %more, label %warp, label %arrived
arrived:
  %ended = icmp eq i64 %stop, 0
  br i1 %ended, label %done, label %phase
done:
  ret i1 true
failed:
  ret i1 false
}

; Returns where the warp stopped: a barrier, the end or a fault.
define internal i64 @run_warp(i64 %first) {
entry:
  %count = load i64, ptr $threads
  %whole = add i64 %first, 32
  %end = call i64 @llvm.umin.i64(i64 %whole, i64 %count)
  %since = load i64, ptr @block_since
  store i64 %since, ptr @warp_since
  br label %round
round:
  call void @turn_board()
  br label %lane
lane:
  %thread = phi i64 [%first, %round], [%next, %agreed]
  %earlier = phi i64 [0, %round], [%stop, %agreed]
  %stop = call i64 @resume(i64 %thread)
  %ok = call i1 @agrees(i64 %stop, i64 %thread, i64 %earlier, i64 %first)
  br i1 %ok, label %agreed, label %failed
agreed:
  %next = add i64 %thread, 1
  %more = icmp ult i64 %next, %end
  br i1 %more, label %lane, label %arrived
arrived:
  %kind = and i64 %stop, 7
  switch i64 %kind, label %done [i64 3, label %round  i64 4, label %sync]
sync:
  %synced = call i64 @tick()
  store i64 %synced, ptr @warp_since
  br label %round
done:
  ret i64 %stop
failed:
  ret i64 1
}

; Whether a thread has stopped, with no fault, where the leader of its warp or block did.
define internal i1 @agrees(i64 %stop, i64 %thread, i64 %leaders, i64 %leader) {
entry:
  %faulted = icmp eq i64 %stop, 1
  br i1 %faulted, label %no, label %compare
compare:
  %leads = icmp eq i64 %thread, %leader
  %same = icmp eq i64 %stop, %leaders
  %ok = or i1 %leads, %same
  br i1 %ok, label %yes, label %diverged
diverged:
  %site = lshr i64 %stop, 3
  %other_site = lshr i64 %leaders, 3
  store i64 $DIVERGED, ptr $fault
  store i64 %thread, ptr $thread
  store i64 %site, ptr $site
  store i64 %leader, ptr $detail
  store i64 %other_site, ptr $other_site
  br label %no
yes:
  ret i1 true
no:
  ret i1 false
}

define internal i64 @tick() {
  %before = load i64, ptr @clock
  %after = add i64 %before, $tick
  store i64 %after, ptr @clock
  ret i64 %after
}

define internal ptr @memory_of(i64 %thread) {
  %stacks = load ptr, ptr $stacks
  %memory = getelementptr [$thread_bytes x i8], ptr %stacks, i64 %thread
  ret ptr %memory
}

; Makes each stack look as if its thread had switched away just before its first instruction.
define internal void @start_threads() {
entry:
  %count = load i64, ptr $threads
  br label %start
start:
  %thread = phi i64 [0, %entry], [%next, %start]
  %next = add i64 %thread, 1
  %top = call ptr @memory_of(i64 %next)
  %frame = getelementptr i8, ptr %top, i64 -$frame_bytes
  %return = getelementptr i8, ptr %frame, i64 $return_offset
  store ptr @run_thread, ptr %return
  %record = getelementptr %Thread, ptr @threads, i64 %thread
  %fresh = insertvalue %Thread zeroinitializer, ptr %frame, 0
  store %Thread %fresh, ptr %record
  %more = icmp ult i64 %next, %count
  br i1 %more, label %start, label %done
done:
  ret void
}

define internal void @run_thread() {
  %entry = load i64, ptr $entry
  %parameters = load ptr, ptr $parameters
  call void @tw_enter(i64 %entry, ptr %parameters)
  call void @suspend(i64 0)
  unreachable
}

define internal i64 @resume(i64 %thread) {
  store i64 %thread, ptr $thread
  %clock = load i64, ptr @clock
  %now = or i64 %clock, %thread
  store i64 %now, ptr @now
  %record = getelementptr %Thread, ptr @threads, i64 %thread
  %stack = load ptr, ptr %record
  call void @switch(ptr @scheduler, ptr %stack)
  %stop = load i64, ptr @stopped
  ret i64 %stop
}

define internal void @suspend(i64 %stop) {
  store i64 %stop, ptr @stopped
  %thread = load i64, ptr $thread
  %record = getelementptr %Thread, ptr @threads, i64 %thread
  %stack = load ptr, ptr @scheduler
  call void @switch(ptr %record, ptr %stack)
  ret void
}

; Returns once all the threads that this kind of stop involves are here.
define internal void @meet(i64 %kind) {
  %site = load i64, ptr $site
  %shifted = shl i64 %site, 3
  %stop = or i64 %shifted, %kind
  call void @suspend(i64 %stop)
  store i64 %site, ptr $site
  ret void
}

define void @tw_barrier() {
  call void @meet(i64 2)
  ret void
}

define internal void @fail(i64 %fault, i64 %detail) cold noinline noreturn {
  store i64 %fault, ptr $fault
  store i64 %detail, ptr $detail
  call void @suspend(i64 1)
  unreachable
}

define void @tw_assume(i1 %holds) {
  br i1 %holds, label %done, label %broken
broken:
  call void @fail(i64 $IMPOSSIBLE, i64 0)
  unreachable
done:
  ret void
}
