/* A plugin built with a header whose RunnelPlugin has one more field. */
#include "../../../include/runnel_plugin.h"

const RunnelPlugin *runnel_plugin(void) {
    static const struct {
        RunnelPlugin known;
        size_t later;
    } plugin = {{.version = RUNNEL_PLUGIN_VERSION, .size = SIZE}, LATER};
    return &plugin.known;
}
