/* A back end for four elementwise ops and constants in f32. It keeps every number scrambled, so
 * the host gets nonsense if it reads the device's memory, and the device if it is given the host's. */
#include "runnel_plugin.h"
#include <stdlib.h>
#include <string.h>

typedef union { float number; uint32_t bits; } Word;
static const uint32_t KEY = 0xA5C35A3C;
static float load(uint32_t stored) { return (Word){.bits = stored ^ KEY}.number; }
static uint32_t store(float number) { return (Word){.number = number}.bits ^ KEY; }
static void *allocate(size_t count, size_t each) { return calloc(count + 1, each); }

static RunnelError upload(void *context, const RunnelTensor *tensor, void **buffer) {
    uint32_t *words = *buffer = allocate(tensor->count, 4);
    if (!words) return "the device is full";
    for (size_t i = 0; i < tensor->count; i++) words[i] = store(((const float *)tensor->data)[i]);
    return NULL;
}

static RunnelError download(void *context, void *buffer, void *data, size_t bytes) {
    for (size_t i = 0; i < bytes / 4; i++) ((float *)data)[i] = load(((uint32_t *)buffer)[i]);
    return NULL;
}

static void release(void *context, void *memory) { free(memory); }

enum { CONSTANT, ADD, SUBTRACT, MULTIPLY, NEGATE, ARGUMENT, RESULT };
static const char *const NAMES[] = {"stablehlo.constant", "stablehlo.add", "stablehlo.subtract",
                                    "stablehlo.multiply", "stablehlo.negate"};

static int code_of(const RunnelOp *op) {
    if (op->constant && op->constant->rank > 0) return -1;
    for (int code = CONSTANT; code <= NEGATE; code++)
        if (!strcmp(op->name, NAMES[code])) return code;
    return -1;
}

static bool holds(void *context, const RunnelTensor *type) { return !strcmp(type->element, "f32"); }

static bool supports(void *context, const RunnelFunction *function) {
    return code_of(function->body->ops[0]) >= 0;
}

/* A program is a list of steps on numbered values. `x` of an argument or result is its position. */
typedef struct { int code; size_t value, count, x, y; float constant; } Step;
typedef struct { size_t values, length; Step steps[]; } Program;

static RunnelError compile(void *context, const RunnelFunction *function, void **compiled) {
    const RunnelRegion *body = function->body;
    size_t length = body->arguments.count + body->op_count + body->returned.count;
    Program *program = *compiled = malloc(sizeof(Program) + length * sizeof(Step));
    if (!program) return "there is no memory for the program";
    program->values = function->value_count, program->length = length;
    Step *step = program->steps;
    for (size_t i = 0; i < body->arguments.count; i++)
        *step++ = (Step){ARGUMENT, body->arguments.numbers[i], .x = i};
    for (size_t i = 0; i < body->op_count; i++, step++) {
        const RunnelOp *op = body->ops[i];
        *step = (Step){code_of(op), op->results.numbers[0]};
        if (op->constant) step->constant = *(const float *)op->constant->data;
        else step->x = op->operands.numbers[0], step->y = op->operands.numbers[op->operands.count - 1];
    }
    for (size_t i = 0; i < body->returned.count; i++)
        *step++ = (Step){RESULT, body->returned.numbers[i], .x = i};
    for (step = program->steps; length--; step++) step->count = function->values[step->value]->count;
    return NULL;
}

static float element(const Step *step, uint32_t *const *values, size_t i) {
    if (step->code == CONSTANT) return step->constant;
    if (step->code == RESULT) return load(values[step->value][i]);
    float x = load(values[step->x][i]), y = load(values[step->y][i]);
    return step->code == ADD ? x + y : step->code == SUBTRACT ? x - y : step->code == MULTIPLY ? x * y : -x;
}

static RunnelError run(void *context, void *compiled, void *const *arguments, void **results) {
    const Program *program = compiled;
    uint32_t **values = allocate(program->values + program->length, sizeof *values);
    if (!values) return "the device is full";
    uint32_t **made = values + program->values;
    bool fits = true;
    for (size_t s = 0; s < program->length && fits; s++) {
        const Step *step = &program->steps[s];
        if (step->code == ARGUMENT) values[step->value] = arguments[step->x];
        else if ((fits = (made[s] = allocate(step->count, 4)) != NULL)) {
            for (size_t i = 0; i < step->count; i++) made[s][i] = store(element(step, values, i));
            if (step->code == RESULT) results[step->x] = made[s];
            else values[step->value] = made[s];
        }
    }
    for (size_t s = 0; s < program->length; s++)
        if (!fits || program->steps[s].code != RESULT) free(made[s]);
    free(values);
    return fits ? NULL : "the device is full";
}

static const RunnelBackend toy = {
    .size = sizeof toy, .name = "toy", .description = "add, subtract, multiply and negate in f32",
    .holds = holds, .supports = supports, .compile = compile, .run = run, .free_program = release,
    .upload = upload, .download = download, .free_buffer = release,
};

const RunnelPlugin *runnel_plugin(void) {
    static const RunnelBackend *const backends[] = {&toy, NULL};
    static const RunnelPlugin plugin = {RUNNEL_PLUGIN_VERSION, sizeof plugin, .backends = backends};
    return &plugin;
}
