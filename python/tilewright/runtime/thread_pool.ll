; The process's thread pool. thread_pool.py fills in the names that start with a dollar sign.
;
; A call deals [0, count) into one contiguous share a thread; the caller is thread 0. Each thread takes
; chunks from its own share, then from the others'. The call returns when every index has run, not when
; every worker has answered, so a worker that is late holds up nobody.
;
; A late worker may therefore look at the shares during any later call. That is safe because one atomic
; word, `state`, holds all that decides whether it may take a chunk. It reads the rest of a share only
; once it has a chunk, and until it reports that chunk in @pending the call can't end.

%Share = type {
  i64,        ; 0 state: (indices left << 16) | threads in the call
  i64,        ; 1 end: one past the share's last index
  ptr,        ; 2 task
  ptr,        ; 3 closure
  i64,        ; 4 ticket: changes with each call that wants this share's worker
  i64,        ; 5 asleep
  [10 x i64], ;   the rest of a 128-byte cache line
  [8 x i64],  ; 7 a pthread_mutex_t, at its largest
  [8 x i64]   ; 8 a pthread_cond_t
}

@shares = internal global [$max_threads x %Share] zeroinitializer, align 128
@pending = internal global i64 0, align 128 ; Indices of the current call that are not known to have run.
@busy = internal global i64 0, align 128    ; 1 during a call. Guards the next two.
@workers = internal global i64 0            ; Workers started.
@exhausted = internal global i1 false       ; The system has refused a thread.

define void @tw_parallel_for(i64 %threads, ptr %task, ptr %closure, i64 %count) nounwind {
entry:
  %empty = icmp sle i64 %count, 0
  br i1 %empty, label %return, label %size
size:
  %useful = call i64 @llvm.smin.i64(i64 %threads, i64 %count)
  %wanted = call i64 @llvm.smin.i64(i64 %useful, i64 $max_threads)
  %several = icmp sgt i64 %wanted, 1
  %fits_state = icmp ult i64 %count, u0x1000000000000
  %parallel = and i1 %several, %fits_state
  br i1 %parallel, label %lock, label %inline
lock:
  %was_busy = atomicrmw xchg ptr @busy, i64 1 acquire
  %free = icmp eq i64 %was_busy, 0
  br i1 %free, label %fork, label %inline
fork:
  %team = call i64 @grow(i64 %wanted)
  call void @deal(i64 %team, ptr %task, ptr %closure, i64 %count)
  call void @wake_team(i64 %team)
  call void @work(i64 0)
  call void @join()
  store atomic i64 0, ptr @busy release, align 8
  ret void
inline:
  call void %task(ptr %closure, i64 0, i64 %count, i64 0)
  ret void
return:
  ret void
}

; Forgets the workers and any call in flight. For the child of a fork, which has neither.
define void @tw_reset_pool() nounwind {
  %end = getelementptr %Share, ptr null, i64 $max_threads
  %bytes = ptrtoint ptr %end to i64
  call void @llvm.memset.p0.i64(ptr @shares, i8 0, i64 %bytes, i1 false)
  store i64 0, ptr @workers
  store i1 false, ptr @exhausted
  store i64 0, ptr @busy
  ret void
}

; ---- The caller's side

; Starts workers until there are `wanted` threads, and returns how many of those exist.
define internal i64 @grow(i64 %wanted) nounwind {
entry:
  br label %check
check:
  %workers = load i64, ptr @workers
  %threads = add i64 %workers, 1
  %enough = icmp sge i64 %threads, %wanted
  %exhausted = load i1, ptr @exhausted
  %stop = or i1 %enough, %exhausted
  br i1 %stop, label %return, label %start
start:
  %failed = call i1 @start_worker(i64 %threads)
  %now = select i1 %failed, i64 %workers, i64 %threads
  store i64 %now, ptr @workers
  store i1 %failed, ptr @exhausted
  br label %check
return:
  %team = call i64 @llvm.smin.i64(i64 %threads, i64 %wanted)
  ret i64 %team
}

; Returns true if it failed.
define internal i1 @start_worker(i64 %thread) nounwind {
  %handle = alloca ptr
  %attributes = alloca [16 x i64], align 16
  %mutex = getelementptr %Share, ptr @shares, i64 %thread, i32 7
  %condition = getelementptr %Share, ptr @shares, i64 %thread, i32 8
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  call i32 @pthread_attr_init(ptr %attributes)
  call i32 @pthread_attr_setstacksize(ptr %attributes, i64 $stack_bytes)
  %argument = inttoptr i64 %thread to ptr
  %status = call i32 @pthread_create(ptr %handle, ptr %attributes, ptr @worker, ptr %argument)
  call i32 @pthread_attr_destroy(ptr %attributes)
  %failed = icmp ne i32 %status, 0
  ret i1 %failed
}

; Publishes the call: share t gets [ceil(t * count / team), ceil((t + 1) * count / team)).
define internal void @deal(i64 %team, ptr %task, ptr %closure, i64 %count) nounwind {
entry:
  store atomic i64 %count, ptr @pending monotonic, align 8
  %round_up = sub i64 %team, 1
  br label %share
share:
  %thread = phi i64 [ 0, %entry ], [ %next, %share ]
  %begin = phi i64 [ 0, %entry ], [ %end, %share ]
  %next = add i64 %thread, 1
  %scaled = mul i64 %next, %count
  %rounded = add i64 %scaled, %round_up
  %end = udiv i64 %rounded, %team
  %size = sub i64 %end, %begin
  %shifted = shl i64 %size, 16
  %state = or i64 %shifted, %team
  %state.at = getelementptr %Share, ptr @shares, i64 %thread, i32 0
  %end.at = getelementptr %Share, ptr @shares, i64 %thread, i32 1
  %task.at = getelementptr %Share, ptr @shares, i64 %thread, i32 2
  %closure.at = getelementptr %Share, ptr @shares, i64 %thread, i32 3
  %ticket.at = getelementptr %Share, ptr @shares, i64 %thread, i32 4
  %old_ticket = load atomic i64, ptr %ticket.at monotonic, align 8
  %ticket = add i64 %old_ticket, 1
  store i64 %end, ptr %end.at
  store ptr %task, ptr %task.at
  store ptr %closure, ptr %closure.at
  store atomic i64 %state, ptr %state.at release, align 8
  store atomic i64 %ticket, ptr %ticket.at release, align 8
  %more = icmp ult i64 %next, %team
  br i1 %more, label %share, label %return
return:
  ret void
}

define internal void @wake_team(i64 %team) nounwind {
entry:
  ; With the fence in @sleep: either a worker sees its new ticket, or we see that it is asleep.
  fence seq_cst
  br label %check
check:
  %thread = phi i64 [ 0, %entry ], [ %next, %continue ]
  %asleep.at = getelementptr %Share, ptr @shares, i64 %thread, i32 5
  %asleep = load atomic i64, ptr %asleep.at monotonic, align 8
  %awake = icmp eq i64 %asleep, 0
  br i1 %awake, label %continue, label %wake
wake:
  call void @wake(i64 %thread)
  br label %continue
continue:
  %next = add i64 %thread, 1
  %more = icmp ult i64 %next, %team
  br i1 %more, label %check, label %return
return:
  ret void
}

; Passing through the mutex makes sure that the worker has reached its wait. It holds the mutex for a few
; instructions, unless it was descheduled there: then we give up, and at worst it misses this call.
define internal void @wake(i64 %thread) nounwind {
entry:
  %mutex = getelementptr %Share, ptr @shares, i64 %thread, i32 7
  %condition = getelementptr %Share, ptr @shares, i64 %thread, i32 8
  br label %try
try:
  %tries = phi i64 [ 0, %entry ], [ %next, %retry ]
  %status = call i32 @pthread_mutex_trylock(ptr %mutex)
  %locked = icmp eq i32 %status, 0
  br i1 %locked, label %unlock, label %retry
retry:
  $pause
  %next = add i64 %tries, 1
  %again = icmp ult i64 %next, 64
  br i1 %again, label %try, label %signal
unlock:
  call i32 @pthread_mutex_unlock(ptr %mutex)
  br label %signal
signal:
  call i32 @pthread_cond_signal(ptr %condition)
  ret void
}

; Waits for the chunks that workers are still running.
define internal void @join() nounwind {
entry:
  br label %check
check:
  %pending = load atomic i64, ptr @pending acquire, align 8
  %finished = icmp eq i64 %pending, 0
  br i1 %finished, label %return, label %wait
wait:
  %changed = call i1 @spin(ptr @pending, i64 %pending, i1 false)
  br i1 %changed, label %check, label %yield
yield: ; The worker may be waiting for this very core.
  call i32 @sched_yield()
  br label %check
return:
  ret void
}

; ---- The workers' side

define internal ptr @worker(ptr %argument) nounwind {
entry:
  %thread = ptrtoint ptr %argument to i64
  %ticket.at = getelementptr %Share, ptr @shares, i64 %thread, i32 4
  br label %serve
serve:
  %ticket = load atomic i64, ptr %ticket.at acquire, align 8
  call void @work(i64 %thread)
  %called = call i1 @spin(ptr %ticket.at, i64 %ticket, i1 true)
  br i1 %called, label %serve, label %sleep
sleep:
  call void @sleep(i64 %thread, i64 %ticket)
  br label %serve
}

; Blocks until the thread's ticket is no longer `served`.
define internal void @sleep(i64 %thread, i64 %served) nounwind {
entry:
  %ticket.at = getelementptr %Share, ptr @shares, i64 %thread, i32 4
  %asleep.at = getelementptr %Share, ptr @shares, i64 %thread, i32 5
  %mutex = getelementptr %Share, ptr @shares, i64 %thread, i32 7
  %condition = getelementptr %Share, ptr @shares, i64 %thread, i32 8
  call i32 @pthread_mutex_lock(ptr %mutex)
  store atomic i64 1, ptr %asleep.at monotonic, align 8
  fence seq_cst
  br label %check
check:
  %ticket = load atomic i64, ptr %ticket.at monotonic, align 8
  %idle = icmp eq i64 %ticket, %served
  br i1 %idle, label %wait, label %return
wait:
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  br label %check
return:
  store atomic i64 0, ptr %asleep.at monotonic, align 8
  call i32 @pthread_mutex_unlock(ptr %mutex)
  ret void
}

; ---- Both sides

; Drains the thread's own share and then the others' in turn, and reports what it ran.
define internal void @work(i64 %thread) nounwind {
entry:
  %state.at = getelementptr %Share, ptr @shares, i64 %thread, i32 0
  %state = load atomic i64, ptr %state.at monotonic, align 8
  %team = and i64 %state, u0xFFFF
  %dealt = icmp ne i64 %team, 0 ; A new worker may get here before its first share.
  br i1 %dealt, label %visit, label %return
visit:
  %owner = phi i64 [ %thread, %entry ], [ %next, %visit ]
  %before = phi i64 [ 0, %entry ], [ %ran, %visit ]
  %here = call i64 @drain(i64 %owner, i64 %thread)
  %ran = add i64 %before, %here
  %after = add i64 %owner, 1
  %wraps = icmp eq i64 %after, %team
  %next = select i1 %wraps, i64 0, i64 %after
  %more = icmp ne i64 %next, %thread
  br i1 %more, label %visit, label %finish
finish:
  %idle = icmp eq i64 %ran, 0
  br i1 %idle, label %return, label %report
report:
  atomicrmw sub ptr @pending, i64 %ran release
  ret void
return:
  ret void
}

; Runs chunks of `owner`'s share on `thread` until none is left, and returns how many indices that was.
; A chunk is a quarter of what is left: few atomics at the start, and a fine balance at the end.
define internal i64 @drain(i64 %owner, i64 %thread) nounwind {
entry:
  %state.at = getelementptr %Share, ptr @shares, i64 %owner, i32 0
  %end.at = getelementptr %Share, ptr @shares, i64 %owner, i32 1
  %task.at = getelementptr %Share, ptr @shares, i64 %owner, i32 2
  %closure.at = getelementptr %Share, ptr @shares, i64 %owner, i32 3
  br label %look
look:
  %ran = phi i64 [ 0, %entry ], [ %ran, %claim ], [ %ran_more, %run ]
  %state = load atomic i64, ptr %state.at monotonic, align 8
  %left = lshr i64 %state, 16
  %team = and i64 %state, u0xFFFF
  %any = icmp ne i64 %left, 0
  %invited = icmp ult i64 %thread, %team
  %available = and i1 %any, %invited
  br i1 %available, label %claim, label %return
claim:
  %rounded = add i64 %left, 3
  %size = lshr i64 %rounded, 2
  %shifted = shl i64 %size, 16
  %new_state = sub i64 %state, %shifted
  %exchange = cmpxchg weak ptr %state.at, i64 %state, i64 %new_state acquire monotonic
  %claimed = extractvalue { i64, i1 } %exchange, 1
  br i1 %claimed, label %run, label %look
run:
  %share_end = load i64, ptr %end.at
  %task = load ptr, ptr %task.at
  %closure = load ptr, ptr %closure.at
  %begin = sub i64 %share_end, %left
  %end = add i64 %begin, %size
  call void %task(ptr %closure, i64 %begin, i64 %end, i64 %thread)
  %ran_more = add i64 %ran, %size
  br label %look
return:
  ret i64 %ran
}

; Spins while `word` holds `value`, for a limited time, and returns whether it changed.
; A `polite` thread offers its core to others every few microseconds.
define internal i1 @spin(ptr %word, i64 %value, i1 %polite) nounwind {
entry:
  %start = call i64 @nanoseconds()
  br label %look
look:
  %turns = phi i8 [ 0, %entry ], [ %next, %pause ], [ 0, %clock ]
  %current = load atomic i64, ptr %word monotonic, align 8
  %same = icmp eq i64 %current, %value
  br i1 %same, label %pause, label %changed
pause:
  $pause
  %next = add i8 %turns, 1
  %wrapped = icmp eq i8 %next, 0
  br i1 %wrapped, label %rest, label %look
rest:
  br i1 %polite, label %yield, label %clock
yield:
  call i32 @sched_yield()
  br label %clock
clock:
  %now = call i64 @nanoseconds()
  %elapsed = sub i64 %now, %start
  %patient = icmp ult i64 %elapsed, $spin_nanoseconds
  br i1 %patient, label %look, label %timeout
changed:
  ret i1 true
timeout:
  ret i1 false
}

define internal i64 @nanoseconds() nounwind {
  %time = alloca { i64, i64 }, align 8
  call i32 @clock_gettime(i32 $monotonic_clock, ptr %time)
  %parts = load { i64, i64 }, ptr %time
  %seconds = extractvalue { i64, i64 } %parts, 0
  %fraction = extractvalue { i64, i64 } %parts, 1
  %whole = mul i64 %seconds, 1000000000
  %sum = add i64 %whole, %fraction
  ret i64 %sum
}

declare i32 @clock_gettime(i32, ptr)
declare i32 @sched_yield()
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_setstacksize(ptr, i64)
declare i32 @pthread_attr_destroy(ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_trylock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_signal(ptr)
