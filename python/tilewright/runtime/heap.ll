; Objects with reference counts. abi.py has the layout. A call's objects belong to one thread, so no count
; is atomic. They are all on one list, so that a call that fails needn't know which of them it still holds.

; references, the place that points to it, next, child count, tag
%object = type { i64, ptr, ptr, i64, i64 }

declare ptr @malloc(i64)
declare void @free(ptr)

; An object with one reference, and room for its children and `extra` bytes. Null if there is no memory.
define ptr @tw_new(ptr %state, i64 %children, i64 %extra) {
  %child_bytes = mul i64 %children, 8
  %fixed = add i64 %child_bytes, 40
  %bytes = call i64 @llvm.uadd.sat.i64(i64 %fixed, i64 %extra)
  %object = call ptr @malloc(i64 %bytes)
  %failed = icmp eq ptr %object, null
  br i1 %failed, label %out_of_memory, label %link

out_of_memory:
  %failure = getelementptr i64, ptr %state, i64 $failure
  store i64 $out_of_memory, ptr %failure
  ret ptr null

link:
  %head = getelementptr ptr, ptr %state, i64 $objects
  %first = load ptr, ptr %head
  store i64 1, ptr %object
  %previous = getelementptr %object, ptr %object, i32 0, i32 1
  store ptr %head, ptr %previous
  %next = getelementptr %object, ptr %object, i32 0, i32 2
  store ptr %first, ptr %next
  %count = getelementptr %object, ptr %object, i32 0, i32 3
  store i64 %children, ptr %count
  store ptr %object, ptr %head
  call void @set_previous(ptr %first, ptr %next)
  ret ptr %object
}

; Drop a reference. Freeing a long list takes no stack: the dead wait in a list of their own.
define void @tw_release(ptr %first) {
start:
  %first_dead = call ptr @drop(ptr %first, ptr null)
  br label %next_object

next_object:
  %object = phi ptr [ %first_dead, %start ], [ %waiting, %free ]
  %done = icmp eq ptr %object, null
  br i1 %done, label %end, label %open

open:
  %next = getelementptr %object, ptr %object, i32 0, i32 2
  %rest = load ptr, ptr %next
  %count_place = getelementptr %object, ptr %object, i32 0, i32 3
  %count = load i64, ptr %count_place
  %children = getelementptr %object, ptr %object, i32 1
  br label %next_child

next_child:
  %position = phi i64 [ 0, %open ], [ %following, %drop_child ]
  %waiting = phi ptr [ %rest, %open ], [ %more, %drop_child ]
  %has_child = icmp slt i64 %position, %count
  br i1 %has_child, label %drop_child, label %free

drop_child:
  %child_place = getelementptr ptr, ptr %children, i64 %position
  %child = load ptr, ptr %child_place
  %more = call ptr @drop(ptr %child, ptr %waiting)
  %following = add i64 %position, 1
  br label %next_child

free:
  call void @destroy(ptr %object)
  br label %next_object

end:
  ret void
}

; Free all that a call has left, whatever the counts.
define void @tw_free_all(ptr %state) {
start:
  %head = getelementptr ptr, ptr %state, i64 $objects
  %first = load ptr, ptr %head
  store ptr null, ptr %head
  br label %test

test:
  %object = phi ptr [ %first, %start ], [ %rest, %free ]
  %done = icmp eq ptr %object, null
  br i1 %done, label %end, label %free

free:
  %next = getelementptr %object, ptr %object, i32 0, i32 2
  %rest = load ptr, ptr %next
  call void @destroy(ptr %object)
  br label %test

end:
  ret void
}

define internal void @destroy(ptr %object) alwaysinline {
  %count_place = getelementptr %object, ptr %object, i32 0, i32 3
  %count = load i64, ptr %count_place
  %is_foreign = icmp eq i64 %count, $foreign
  br i1 %is_foreign, label %finalize, label %free

finalize:
  %tag = getelementptr %object, ptr %object, i32 0, i32 4
  %finalizer = load ptr, ptr %tag
  call void %finalizer(ptr %object)
  br label %free

free:
  call void @free(ptr %object)
  ret void
}

; Return the list of the dead, with this object moved to its front if that was its last reference.
define internal ptr @drop(ptr %object, ptr %dead) alwaysinline {
  %absent = icmp eq ptr %object, null
  br i1 %absent, label %alive, label %count

count:
  %before = load i64, ptr %object
  %after = sub i64 %before, 1
  store i64 %after, ptr %object
  %last = icmp eq i64 %after, 0
  br i1 %last, label %unlink, label %alive

unlink:
  %previous_place = getelementptr %object, ptr %object, i32 0, i32 1
  %previous = load ptr, ptr %previous_place
  %next_place = getelementptr %object, ptr %object, i32 0, i32 2
  %next = load ptr, ptr %next_place
  store ptr %next, ptr %previous
  call void @set_previous(ptr %next, ptr %previous)
  store ptr %dead, ptr %next_place
  ret ptr %object

alive:
  ret ptr %dead
}

define internal void @set_previous(ptr %object, ptr %place) alwaysinline {
  %absent = icmp eq ptr %object, null
  br i1 %absent, label %end, label %set

set:
  %previous = getelementptr %object, ptr %object, i32 0, i32 1
  store ptr %place, ptr %previous
  br label %end

end:
  ret void
}
