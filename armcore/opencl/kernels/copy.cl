// Copies between two strided arrays of one shape, a work-item an element. Bytes move singly, so
// neither needs to be aligned.
//
// Build options: ITEM_SIZE, and SWAP_BYTES to reverse each element.

// `axes` holds (size, source stride, target stride) per axis, innermost first; strides in bytes.
__kernel void copy(__global const uchar *source, long source_start, __global uchar *target,
                   long target_start, __global const long *axes, int rank, long count)
{
    long index = get_global_id(0);
    if (index >= count)
        return;
    for (int axis = 0; axis < rank; axis++, axes += 3) {
        source_start += index % axes[0] * axes[1];
        target_start += index % axes[0] * axes[2];
        index /= axes[0];
    }
    for (int i = 0; i < ITEM_SIZE; i++)
        target[target_start + i] = source[source_start + (SWAP_BYTES ? ITEM_SIZE - 1 - i : i)];
}
