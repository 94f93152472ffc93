/* Squared distances between two sets of points, as a custom call that streams and has a gradient. */
#include "runnel_plugin.h"
#include <string.h>

static RunnelError only_f32(void *context, const RunnelArguments *call) {
    for (size_t i = 0; i < call->operand_count; i++)
        if (strcmp(call->operands[i]->element, "f32")) return "its operands must be f32";
    for (size_t i = 0; i < call->result_count; i++)
        if (strcmp(call->results[i]->element, "f32")) return "its results must be f32";
    return NULL;
}

static RunnelError sqdist(void *context, const RunnelArguments *call) {
    const float *x = call->operands[0]->data, *y = call->operands[1]->data;
    float *out = call->results[0]->data;
    size_t n = call->results[0]->shape[0], m = call->results[0]->shape[1];
    size_t d = call->operands[0]->shape[1];
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < m; j++) {
            float sum = 0;
            for (size_t k = 0; k < d; k++) {
                float difference = x[i * d + k] - y[j * d + k];
                sum += difference * difference;
            }
            out[i * m + j] = sum;
        }
    return NULL;
}

static RunnelError sqdist_gradient(void *context, const RunnelArguments *call) {
    const float *x = call->operands[0]->data, *y = call->operands[1]->data;
    const float *cotangent = call->operands[2]->data;
    float *dx = call->results[0]->data, *dy = call->results[1]->data;
    size_t n = call->operands[2]->shape[0], m = call->operands[2]->shape[1];
    size_t d = call->operands[0]->shape[1];
    memset(dx, 0, call->results[0]->bytes);
    memset(dy, 0, call->results[1]->bytes);
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < m; j++)
            for (size_t k = 0; k < d; k++) {
                float term = 2 * cotangent[i * m + j] * (x[i * d + k] - y[j * d + k]);
                dx[i * d + k] += term;
                dy[j * d + k] -= term;
            }
    return NULL;
}

static const RunnelCall forward = {
    .size = sizeof(RunnelCall), .name = "sqdist", .run = sqdist, .check = only_f32,
    .shapes = "(n,d),(m,d)->(n,m)", .sliced_along = "n,m", .cost = 2,
    .gradient = "sqdist_gradient",
};

static const RunnelCall backward = {
    .size = sizeof(RunnelCall), .name = "sqdist_gradient", .run = sqdist_gradient, .check = only_f32,
    .shapes = "(n,d),(m,d),(n,m)->(n,d),(m,d)", .cost = 4,
};

const RunnelPlugin *runnel_plugin(void) {
    static const RunnelCall *const calls[] = {&forward, &backward, NULL};
    static const RunnelPlugin plugin = {RUNNEL_PLUGIN_VERSION, sizeof plugin, .calls = calls};
    return &plugin;
}
