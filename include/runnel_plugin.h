/* The interface between Runnel and a plugin: a shared library with custom calls and back ends.
 *
 * Within one version, structs only gain fields at their ends, and a new field that is zero changes
 * nothing. So each struct has its `sizeof` in `size`, and lists are of pointers. A plugin that sets
 * a field which Runnel does not have yet is refused; one that reads such a field checks `size` first.
 *
 * What a plugin hands over must stay valid until the process ends. What Runnel passes to a function
 * is valid until that function returns. Any function may be called from several threads at once.
 */
#ifndef RUNNEL_PLUGIN_H
#define RUNNEL_PLUGIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RUNNEL_PLUGIN_VERSION 1

/* NULL for success, or a message. Runnel copies it before this thread calls the plugin again. */
typedef const char *RunnelError;

/* A dense, row-major tensor, or only its type. An element narrower than a byte, such as an i1, has
 * the low bits of a byte of its own, whose other bits must be zero. */
typedef struct RunnelTensor {
    size_t size;         /* of this struct, as Runnel knows it */
    const char *element; /* as MLIR writes it: "f32", "i1", "complex<f64>" */
    size_t rank;
    const size_t *shape;
    size_t count; /* of elements */
    size_t bytes;
    void *data; /* NULL where there is only a type; an operand's is not to be written */
} RunnelTensor;

/* ---- Custom calls ---- */

typedef struct RunnelArguments {
    size_t size;
    size_t operand_count;
    const RunnelTensor *const *operands;
    size_t result_count;
    const RunnelTensor *const *results;
    /* The op's backend_config: a string, or a dictionary as MLIR writes it. A NUL follows it. */
    const char *config;
    size_t config_bytes;
} RunnelArguments;

/* All but `size`, `name` and `run` may be zero. */
typedef struct RunnelCall {
    size_t size;
    const char *name;
    void *context; /* the first argument of each function */
    /* Writes every element of every result. */
    RunnelError (*run)(void *context, const RunnelArguments *arguments);
    /* Judges a signature, without data, before `run` is given it. */
    RunnelError (*check)(void *context, const RunnelArguments *arguments);
    const char *shapes;       /* such as "(n,d),(m,d)->(n,m)" or "(...)->(...)" */
    const char *sliced_along; /* such as "n,m" or "..." */
    double cost;              /* multiply-adds for each combination of the shapes' indices */
    /* The call that takes these operands and then a cotangent for each float result, and gives a
     * gradient for each float operand. */
    const char *gradient;
} RunnelCall;

/* ---- Back ends ---- */

/* A value is known by its number in RunnelFunction.values. This struct will not grow. */
typedef struct RunnelValues {
    size_t count;
    const size_t *numbers;
} RunnelValues;

typedef struct RunnelRegion RunnelRegion;

typedef struct RunnelOp {
    size_t size;
    const char *name; /* such as "stablehlo.add" */
    RunnelValues operands;
    RunnelValues results;
    const char *attributes; /* a dictionary as MLIR writes it, without a constant's data */
    /* A constant's data, or else NULL. It has rank 0 if all the elements are the same. */
    const RunnelTensor *constant;
    size_t region_count;
    const RunnelRegion *const *regions;
} RunnelOp;

struct RunnelRegion {
    size_t size;
    RunnelValues arguments;
    size_t op_count;
    const RunnelOp *const *ops; /* without the terminator */
    RunnelValues returned;
};

typedef struct RunnelFunction {
    size_t size;
    size_t value_count;
    const RunnelTensor *const *values; /* their types */
    const RunnelRegion *body;
} RunnelFunction;

/* A buffer and a program are whatever the back end makes them: Runnel only passes them back. All
 * but `context` and `description` are needed. */
typedef struct RunnelBackend {
    size_t size;
    const char *name; /* up to 32 ASCII letters, digits, '-' and '_' */
    const char *description;
    void *context; /* the first argument of each function */
    bool (*holds)(void *context, const RunnelTensor *type);
    /* `function` has one op, whose operands and results the back end holds. */
    bool (*supports)(void *context, const RunnelFunction *function);
    RunnelError (*compile)(void *context, const RunnelFunction *function, void **program);
    /* Makes a new buffer for each result, or on an error none. It leaves the arguments as they are. */
    RunnelError (*run)(void *context, void *program, void *const *arguments, void **results);
    void (*free_program)(void *context, void *program);
    RunnelError (*upload)(void *context, const RunnelTensor *tensor, void **buffer);
    RunnelError (*download)(void *context, void *buffer, void *data, size_t bytes);
    void (*free_buffer)(void *context, void *buffer);
} RunnelBackend;

/* ---- The plugin ---- */

typedef struct RunnelPlugin {
    uint32_t version; /* RUNNEL_PLUGIN_VERSION; first in every version */
    size_t size;
    const RunnelCall *const *calls;       /* NULL, or a list that ends with NULL */
    const RunnelBackend *const *backends; /* likewise */
} RunnelPlugin;

/* The one function that a plugin exports. It returns NULL if the plugin cannot work here. */
__attribute__((visibility("default"))) const RunnelPlugin *runnel_plugin(void);

#ifdef __cplusplus
}
#endif

#endif
