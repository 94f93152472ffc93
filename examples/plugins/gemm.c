/* A matrix product, as a vendor's library would be wrapped. gemm.rules says where to use it. */
#include "runnel_plugin.h"
#include <string.h>

static RunnelError check(void *context, const RunnelArguments *call) {
    const RunnelTensor *tensors[] = {call->operands[0], call->operands[1], call->results[0]};
    for (size_t i = 0; i < 3; i++)
        if (strcmp(tensors[i]->element, "f32")) return "it takes only f32";
    return NULL;
}

static RunnelError gemm(void *context, const RunnelArguments *call) {
    const float *a = call->operands[0]->data, *b = call->operands[1]->data;
    float *c = call->results[0]->data;
    size_t m = call->operands[0]->shape[0], k = call->operands[0]->shape[1];
    size_t n = call->operands[1]->shape[1];
    memset(c, 0, call->results[0]->bytes);
    for (size_t i = 0; i < m; i++)
        for (size_t p = 0; p < k; p++)
            for (size_t j = 0; j < n; j++) c[i * n + j] += a[i * k + p] * b[p * n + j];
    return NULL;
}

/* The cost is what a tuned library might claim. These loops are much slower than that. */
static const RunnelCall call = {
    .size = sizeof call, .name = "gemm", .run = gemm, .check = check,
    .shapes = "(m,k),(k,n)->(m,n)", .sliced_along = "m,n", .cost = 0.5,
};

const RunnelPlugin *runnel_plugin(void) {
    static const RunnelCall *const calls[] = {&call, NULL};
    static const RunnelPlugin plugin = {RUNNEL_PLUGIN_VERSION, sizeof plugin, .calls = calls};
    return &plugin;
}
