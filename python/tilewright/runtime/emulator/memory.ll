; Checks each access, and turns its made-up address into a real one. layout.py explains regions and stamps.

%Region = type { i64, i64, ptr, i64, i64, ptr, i64 } ; As layout.Region.
%Copy = type { [16 x i8], ptr, i64, i64 }            ; The data, where it goes, its size and its group.

define ptr @tw_read(ptr %pointer, i64 %size, i64 %align) {
  %real = call ptr @access(ptr %pointer, i64 %size, i64 %align, i64 $READ)
  ret ptr %real
}

define ptr @tw_write(ptr %pointer, i64 %size, i64 %align) {
  %real = call ptr @access(ptr %pointer, i64 %size, i64 %align, i64 $WRITE)
  ret ptr %real
}

define ptr @tw_atomic(ptr %pointer, i64 %size, i64 %align) {
  %real = call ptr @access(ptr %pointer, i64 %size, i64 %align, i64 $ATOMIC)
  ret ptr %real
}

; Says where one of the module's constants is.
define void @tw_place(i64 %index, ptr %real) {
  %regions = load ptr, ptr $regions
  %field = getelementptr %Region, ptr %regions, i64 %index, i32 2
  store ptr %real, ptr %field
  ret void
}

define internal void @clear_shared() {
  %regions = load ptr, ptr $regions
  %shared = load %Region, ptr %regions
  %cells = extractvalue %Region %shared, 5
  %bytes = load i64, ptr $shared_cell_bytes
  call void @llvm.memset.p0.i64(ptr %cells, i8 0, i64 %bytes, i1 false)
  ret void
}

define internal ptr @access(ptr %pointer, i64 %size, i64 %align, i64 %access) alwaysinline {
entry:
  %address = ptrtoint ptr %pointer to i64
  %index = lshr i64 %address, $region_bits
  %count = load i64, ptr $region_count
  %known = icmp ult i64 %index, %count
  br i1 %known, label %bounds, label %failed
bounds:
  %regions = load ptr, ptr $regions
  %record = getelementptr %Region, ptr %regions, i64 %index
  %region = load %Region, ptr %record
  %start = extractvalue %Region %region, 0
  %bytes = extractvalue %Region %region, 1
  %offset = sub i64 %address, %start
  %end = call i64 @llvm.uadd.sat.i64(i64 %offset, i64 %size)
  %inside = icmp ule i64 %end, %bytes
  br i1 %inside, label %alignment, label %failed
alignment:
  %low = sub i64 %align, 1
  %excess = and i64 %address, %low
  %aligned = icmp eq i64 %excess, 0
  br i1 %aligned, label %permission, label %failed
permission:
  %flag = extractvalue %Region %region, 4
  %writable = icmp ne i64 %flag, 0
  %reads = icmp eq i64 %access, $READ
  %allowed = or i1 %reads, %writable
  br i1 %allowed, label %translate, label %failed
translate:
  %base = extractvalue %Region %region, 2
  %stride = extractvalue %Region %region, 3
  %thread = load i64, ptr $thread
  %own = mul i64 %thread, %stride
  %distance = add i64 %own, %offset
  %real = getelementptr i8, ptr %base, i64 %distance
  %cells = extractvalue %Region %region, 5
  %tracked = icmp ne ptr %cells, null
  br i1 %tracked, label %track, label %done
track:
  %bits = extractvalue %Region %region, 6
  %first = lshr i64 %offset, %bits
  %last_byte = sub i64 %end, 1
  %last = lshr i64 %last_byte, %bits
  %shared = icmp eq i64 %index, 0
  br label %granule
granule:
  %number = phi i64 [%first, %track], [%next, %clean]
  %cell = getelementptr [3 x i64], ptr %cells, i64 %number
  %found = call { i64, i64 } @record(ptr %cell, i64 %access, i1 %shared)
  %problem = extractvalue { i64, i64 } %found, 0
  %culprit = extractvalue { i64, i64 } %found, 1
  %fine = icmp eq i64 %problem, 0
  br i1 %fine, label %clean, label %failed
clean:
  %next = add i64 %number, 1
  %more = icmp ult i64 %number, %last
  br i1 %more, label %granule, label %done
done:
  ret ptr %real
failed:
  %fault = phi i64 [$OUT_OF_BOUNDS, %entry], [$OUT_OF_BOUNDS, %bounds], [$MISALIGNED, %alignment],
                   [$READ_ONLY, %permission], [%problem, %granule]
  %detail = phi i64 [0, %entry], [0, %bounds], [%align, %alignment], [0, %permission], [%culprit, %granule]
  store i64 %address, ptr $address
  store i64 %size, ptr $size
  store i64 %access, ptr $access
  call void @fail(i64 %fault, i64 %detail)
  unreachable
}

; Whether the access with this stamp is sure to come before what the running thread does now.
define internal i1 @precedes(i64 %stamp) alwaysinline {
  %now = load i64, ptr @now
  %changed = xor i64 %stamp, %now
  %who = and i64 %changed, $all_but_time
  %same_thread = icmp eq i64 %who, 0
  %same_warp = icmp ult i64 %who, 32
  %same_block = icmp ult i64 %who, $tick
  %warp_since = load i64, ptr @warp_since
  %block_since = load i64, ptr @block_since
  %since = select i1 %same_warp, i64 %warp_since, i64 %block_since
  %earlier = icmp ult i64 %stamp, %since
  %synced = and i1 %same_block, %earlier
  %never = icmp eq i64 %stamp, 0
  %trivial = or i1 %never, %same_thread
  %precedes = or i1 %trivial, %synced
  ret i1 %precedes
}

; Notes an access in a cell, or returns a fault and the stamp that it clashes with. An atomic counts as a read.
define internal { i64, i64 } @record(ptr %cell, i64 %access, i1 %shared) alwaysinline {
entry:
  %now = load i64, ptr @now
  %first_read = getelementptr i64, ptr %cell, i64 1
  %second_read = getelementptr i64, ptr %cell, i64 2
  %write = load i64, ptr %cell
  %first = load i64, ptr %first_read
  %second = load i64, ptr %second_read
  %after_write = call i1 @precedes(i64 %write)
  %after_first = call i1 @precedes(i64 %first)
  %after_second = call i1 @precedes(i64 %second)
  br i1 %after_write, label %ordered, label %failed
ordered:
  switch i64 %access, label %read [i64 $WRITE, label %store  i64 $COPY, label %store]
read:
  %blank = icmp eq i64 %write, 0
  %unwritten = and i1 %blank, %shared
  br i1 %unwritten, label %failed, label %note_read
note_read:
  br i1 %after_first, label %replace_first, label %consider_second
replace_first:
  store i64 %now, ptr %first_read
  br label %done
consider_second:
  ; Reads by two warps clash with any write, so they are kept. A second lane's gives way to another warp's.
  %changed = xor i64 %first, %second
  %who = and i64 %changed, $all_but_time
  %one_warp = icmp ult i64 %who, 32
  %replace = or i1 %after_second, %one_warp
  %kept = select i1 %replace, i64 %now, i64 %second
  store i64 %kept, ptr %second_read
  br label %done
store:
  %reader = select i1 %after_first, i64 %second, i64 %first
  %after_reads = and i1 %after_first, %after_second
  br i1 %after_reads, label %note_write, label %failed
note_write:
  %is_copy = icmp eq i64 %access, $COPY
  %flying = or i64 %now, $in_flight
  %stamp = select i1 %is_copy, i64 %flying, i64 %now
  store i64 %stamp, ptr %cell
  br label %done
done:
  ret { i64, i64 } zeroinitializer
failed:
  %fault = phi i64 [$RACE_WITH_WRITE, %entry], [$UNWRITTEN, %read], [$RACE_WITH_READ, %store]
  %other = phi i64 [%write, %entry], [0, %read], [%reader, %store]
  %half = insertvalue { i64, i64 } poison, i64 %fault, 0
  %both = insertvalue { i64, i64 } %half, i64 %other, 1
  ret { i64, i64 } %both
}

; cp.async: reads `given` bytes now, and holds them, filled up with zeros to `size`, until they are waited for.
define void @tw_copy_async(ptr %to, ptr %from, i64 %size, i64 %given) {
entry:
  %real = call ptr @access(ptr %to, i64 %size, i64 %size, i64 $COPY)
  %thread = load i64, ptr $thread
  %counter = getelementptr %Thread, ptr @threads, i64 %thread, i32 1
  %count = load i64, ptr %counter
  %room = icmp ult i64 %count, $max_copies
  br i1 %room, label %queue, label %full
full:
  call void @fail(i64 $TOO_MANY_COPIES, i64 0)
  unreachable
queue:
  %possible = icmp ule i64 %given, %size
  call void @tw_assume(i1 %possible)
  %committed = getelementptr %Thread, ptr @threads, i64 %thread, i32 2
  %group = load i64, ptr %committed
  %copies = call ptr @memory_of(i64 %thread)
  %slot = getelementptr %Copy, ptr %copies, i64 %count
  %placed = insertvalue %Copy zeroinitializer, ptr %real, 1
  %sized = insertvalue %Copy %placed, i64 %size, 2
  %copy = insertvalue %Copy %sized, i64 %group, 3
  store %Copy %copy, ptr %slot
  %one_more = add i64 %count, 1
  store i64 %one_more, ptr %counter
  %nothing = icmp eq i64 %given, 0
  br i1 %nothing, label %done, label %fetch
fetch:
  %source = call ptr @tw_read(ptr %from, i64 %given, i64 %size)
  call void @llvm.memcpy.p0.p0.i64(ptr %slot, ptr %source, i64 %given, i1 false)
  br label %done
done:
  ret void
}

define void @tw_commit_copies() {
  %thread = load i64, ptr $thread
  %committed = getelementptr %Thread, ptr @threads, i64 %thread, i32 2
  %before = load i64, ptr %committed
  %after = add i64 %before, 1
  store i64 %after, ptr %committed
  ret void
}

; Lands the copies of all committed groups but the newest `pending`, as writes by this thread, now.
define void @tw_wait_for_copies(i64 %pending) {
entry:
  %thread = load i64, ptr $thread
  %record = getelementptr %Thread, ptr @threads, i64 %thread
  %state = load %Thread, ptr %record
  %count = extractvalue %Thread %state, 1
  %committed = extractvalue %Thread %state, 2
  %first_pending = sub i64 %committed, %pending
  %copies = call ptr @memory_of(i64 %thread)
  br label %next
next:
  %landed = phi i64 [0, %entry], [%one_more, %land]
  %slot = getelementptr %Copy, ptr %copies, i64 %landed
  %any = icmp ult i64 %landed, %count
  br i1 %any, label %look, label %done
look:
  %copy = load %Copy, ptr %slot
  %group = extractvalue %Copy %copy, 3
  %due = icmp slt i64 %group, %first_pending
  br i1 %due, label %land, label %done
land:
  %real = extractvalue %Copy %copy, 1
  %size = extractvalue %Copy %copy, 2
  call void @llvm.memcpy.p0.p0.i64(ptr %real, ptr %slot, i64 %size, i1 false)
  call void @stamp_shared(ptr %real, i64 %size)
  %one_more = add i64 %landed, 1
  br label %next
done:
  %left = sub i64 %count, %landed
  %left_end = getelementptr %Copy, ptr null, i64 %left
  %left_bytes = ptrtoint ptr %left_end to i64
  call void @llvm.memmove.p0.p0.i64(ptr %copies, ptr %slot, i64 %left_bytes, i1 false)
  %counter = getelementptr %Thread, ptr %record, i64 0, i32 1
  store i64 %left, ptr %counter
  ret void
}

define internal void @stamp_shared(ptr %real, i64 %size) {
entry:
  %regions = load ptr, ptr $regions
  %shared = load %Region, ptr %regions
  %base = extractvalue %Region %shared, 2
  %cells = extractvalue %Region %shared, 5
  %bits = extractvalue %Region %shared, 6
  %address = ptrtoint ptr %real to i64
  %start = ptrtoint ptr %base to i64
  %offset = sub i64 %address, %start
  %end_offset = add i64 %offset, %size
  %first = lshr i64 %offset, %bits
  %end = lshr i64 %end_offset, %bits
  %now = load i64, ptr @now
  br label %granule
granule:
  %number = phi i64 [%first, %entry], [%next, %granule]
  %cell = getelementptr [3 x i64], ptr %cells, i64 %number
  store i64 %now, ptr %cell
  %next = add i64 %number, 1
  %more = icmp ult i64 %next, %end
  br i1 %more, label %granule, label %done
done:
  ret void
}
