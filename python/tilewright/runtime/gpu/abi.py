"""What `runtime/abi.py` has more when kernels run on a GPU.

The host function is native code for the CPU, as ever, but the address of a tensor's data is on the device.
What it calls as a kernel is a launcher, which passes its arguments on to `cuLaunchKernel`. An external
function gets the state as a third argument. These services are in Python:

    void *tw_gpu_allocate(state, object *owner, int64_t bytes)    memory that goes when its owner does
    void *tw_gpu_read(state, void *data, int64_t bytes)           waits for the device, and gives a copy
    void tw_gpu_set(state, void *data, int64_t byte)
    void tw_gpu_grow(state, int64_t bytes)                        for the scratch memory
    void tw_gpu_reported(state)                                   the report has just been launched
    void tw_gpu_mark(state, int64_t site, flops, bytes)           before and after a launch that is traced

Ctrl-C can end a callback before its first line, and what it returns is then undefined. So but for a mark,
FAILURE is set to IN_PYTHON before each, and the service or the external function clears it as it ends.

Kernels fail into a state of their own, on the device, and later ones still run: they can't leave their
buffers whatever those hold. After the last one that can fail, a kernel reports that state to the host.

Saved models hold code that depends on all of this, so a change needs a new `container.VERSION`.
"""

from tilewright.runtime import abi

SERVICE = "tw_gpu_"
ALLOCATE, READ, SET, GROW, REPORTED, MARK = (
    SERVICE + name for name in ("allocate", "read", "set", "grow", "reported", "mark")
)

# The further words of `state`. FUNCTIONS has a handle for each launch of each kernel, in order.
WORKSPACE, LAUNCH, FUNCTIONS, STREAM, SCRATCH, SCRATCH_BYTES, DEVICE_STATE, REPORT = range(
    abi.STATE_WORDS, STATE_WORDS := abi.STATE_WORDS + 8
)

# The details of these failures are the number of the launch, and the driver's status or the grid's extent.
LAUNCH_FAILED, GRID_TOO_LARGE = -4, -5

# The kernels that come with the runtime. `backend/support_kernels.py` says what they take.
CHECK_KERNEL, WRITE_KERNEL, REPORT_KERNEL = "tw_device_check", "tw_device_write", "tw_device_report"
