/* The shim's calls on the official headers' own types, with no cast. `cargo xtask check exchange`
 * puts those headers ahead of this, before and after ours, as C and as C++. */
#include <stdio.h>

#define EXPECT(condition) \
    if (!(condition)) return fprintf(stderr, "line %d: %s is false\n", __LINE__, #condition)

static int dlpack(cushim_buffer **buffer, DLDeviceType device_type) {
    const int64_t shape[2] = {2, 3};
    cushim_dlpack_layout layout = CUSHIM_INIT(cushim_dlpack_layout);
    DLManagedTensorVersioned *tensor;
    void *start = cushim_buffer_ptr(*buffer);
    layout.code = kDLFloat;
    layout.bits = 32;
    layout.ndim = 2;
    layout.shape = shape;
    layout.read_only = 1;
    CUSHIM_TRY(cushim_dlpack_export(*buffer, &layout, NULL, NULL, &tensor));
    DLTensor *found = &tensor->dl_tensor;
    EXPECT(tensor->version.major == DLPACK_MAJOR_VERSION);
    EXPECT(tensor->flags == DLPACK_FLAG_BITMASK_READ_ONLY);
    EXPECT(found->data == start && found->device.device_type == device_type);
    EXPECT(found->ndim == 2 && found->shape[1] == 3 && found->strides[0] == 3);

    tensor->flags |= DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED;
    found->dtype.code = kDLFloat4_e2m1fn;
    found->dtype.bits = 4;
    found->dtype.lanes = 2;
    EXPECT(cushim_dlpack_import(tensor, NULL, NULL, &layout, buffer) == CUSHIM_ERROR_UNSUPPORTED);
    tensor->flags = DLPACK_FLAG_BITMASK_IS_COPIED;
    CUSHIM_TRY(cushim_dlpack_import(tensor, NULL, NULL, &layout, buffer));
    EXPECT(cushim_buffer_len(*buffer) == 6 && !layout.read_only);
    return 0;
}

static int arrow(cushim_buffer *buffer, ArrowDeviceType device_type) {
    cushim_arrow_array array = CUSHIM_INIT(cushim_arrow_array);
    struct ArrowDeviceArray exported;
    struct ArrowSchema schema;
    array.format = "C";
    array.values = buffer;
    array.length = 6;
    CUSHIM_TRY(cushim_arrow_export(&array, NULL, &exported, &schema));
    EXPECT(exported.device_type == device_type && schema.flags == ARROW_FLAG_NULLABLE);
    CUSHIM_TRY(cushim_arrow_import(&exported, &schema, NULL, &array));
    ArrowSchemaRelease(&schema);
    return cushim_buffer_destroy(array.values);
}

int main(void) {
    cushim_context *context;
    cushim_buffer *device, *pinned, *managed;
    EXPECT(CUSHIM_DLPACK_INT == kDLInt && CUSHIM_DLPACK_UINT == kDLUInt);
    EXPECT(CUSHIM_DLPACK_FLOAT == kDLFloat && CUSHIM_DLPACK_BFLOAT == kDLBfloat);
    EXPECT(CUSHIM_DLPACK_COMPLEX == kDLComplex && CUSHIM_DLPACK_BOOL == kDLBool);
    CUSHIM_TRY(cushim_device_primary_context(0, &context));
    CUSHIM_TRY(cushim_buffer_device(context, 24, &device));
    CUSHIM_TRY(cushim_buffer_pinned(context, 24, &pinned));
    CUSHIM_TRY(cushim_buffer_managed(context, 24, &managed));
    return dlpack(&device, kDLCUDA) || arrow(device, ARROW_DEVICE_CUDA) ||
           dlpack(&pinned, kDLCUDAHost) || arrow(pinned, ARROW_DEVICE_CUDA_HOST) ||
           dlpack(&managed, kDLCUDAManaged) || arrow(managed, ARROW_DEVICE_CUDA_MANAGED) ||
           cushim_context_destroy(context);
}
