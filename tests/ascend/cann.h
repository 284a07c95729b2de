// Just enough of CANN and ATen to build Triton-Ascend's launcher. The profiler is on, at Level1, and prints shapes.
#include <Python.h>
#include <string>
#include <sys/syscall.h>
#include <vector>

namespace at {
enum { kPrivateUse1, kByte };
struct TensorOptions {
    TensorOptions device(int) { return *this; }
    TensorOptions dtype(int) { return *this; }
};
}

using rtStream_t = void *;
using rtError_t = int;
enum { RT_ERROR_NONE };
inline int rtGetC2cCtrlAddr(uint64_t *, uint32_t *) { return 0; }
inline int rtKernelLaunch(const void *, uint32_t, void *, size_t, void *, rtStream_t) { return 0; }
inline int rtStreamSynchronize(rtStream_t) { return 0; }

enum {
    MSPROF_REPORT_NODE_LEVEL, MSPROF_REPORT_NODE_LAUNCH_TYPE, MSPROF_REPORT_NODE_BASIC_INFO_TYPE,
    MSPROF_REPORT_NODE_CONTEXT_ID_INFO_TYPE, MSPROF_REPORT_NODE_TENSOR_INFO_TYPE, MSPROF_GE_TASK_TYPE_AIV,
    MSPROF_GE_TENSOR_TYPE_INPUT, MSPROF_GE_TENSOR_TYPE_OUTPUT,
    MSPROF_GE_TENSOR_DATA_NUM = 5, MSPROF_GE_TENSOR_DATA_SHAPE_LEN = 8, MSPROF_ADDTIONAL_INFO_DATA_LENGTH = 1024,
};
struct Report { long level, magicNumber, type, threadId, timeStamp; };
struct MsprofApi : Report { long reserve, beginTime, endTime, itemId; };
struct MsprofCompactInfo : Report { struct { struct { long opName, opType, taskType, blockDim; } nodeBasicInfo; } data; };
struct MsprofAdditionalInfo : Report { char data[MSPROF_ADDTIONAL_INFO_DATA_LENGTH]; };
struct MsprofContextIdInfo { long opName, ctxIdNum, ctxIds[1]; };
struct MsprofTensorInfo { long opName, tensorNum; struct { long tensorType, format, dataType, shape[8]; } tensorData[5]; };
struct MsprofCommandHandle { unsigned long type, profSwitch; };

inline long MsprofGetHashId(const char *, size_t) { return 0; }
inline void MsprofReportCompactInfo(int, void *, size_t) {}
inline void MsprofReportAdditionalInfo(bool, void *report, size_t) {
    auto info = reinterpret_cast<MsprofTensorInfo *>(static_cast<MsprofAdditionalInfo *>(report)->data);
    printf("profiled:");
    for (int i = 0; i < info->tensorNum; i++) printf(" %ldx%ld", info->tensorData[i].shape[0], info->tensorData[i].shape[1]);
    printf("\n");
    fflush(stdout);
}

extern "C" {
int MsprofReportApi(unsigned, const MsprofApi *) { return 0; }
unsigned long MsprofSysCycleTime() { return 0; }
int MsprofRegisterCallback(unsigned, int (*control)(unsigned, void *, unsigned)) {
    MsprofCommandHandle start_level1{1, 2};
    return control(1, &start_level1, sizeof start_level1);
}
}
