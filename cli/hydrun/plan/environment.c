/* The ranks' environment: what passes of hydrun's own, then -genv, then -env. */
#include "input.h"
#include "request.h"
#include "variables.h"

#include <argz.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *next_setting(ProtobufCBinaryData block, const char *setting)
{
    return argz_next((const char *)block.data, block.len, setting);
}

static ProtobufCBinaryData as_block(const struct buffer *settings)
{
    return (ProtobufCBinaryData){ settings->size, settings->data };
}

/* envz_merge() does the same in quadratic time. */
ProtobufCBinaryData overlay_settings(ProtobufCBinaryData under, ProtobufCBinaryData over)
{
    void *names = nullptr;
    for (const char *setting = nullptr; (setting = next_setting(over, setting));)
        variables_add(&names, setting);
    struct buffer merged = {};
    for (const char *setting = nullptr; (setting = next_setting(under, setting));)
        if (!variables_find(&names, setting))
            buffer_append(&merged, setting, strlen(setting) + 1);
    for (const char *setting = nullptr; (setting = next_setting(over, setting));)
        if (variables_find(&names, setting) == setting)
            buffer_append(&merged, setting, strlen(setting) + 1);
    variables_free(names);
    return as_block(&merged);
}

const char *scope_variable(const struct scope *scope, const char *name)
{
    const char *value = nullptr;
    for (const char *setting = nullptr; (setting = next_setting(as_block(&scope->settings), setting));)
        if (compare_variables(setting, name) == 0)
            value = setting + strlen(name) + 1;
    return value;
}

static ProtobufCBinaryData environment_under(const struct scope *filter, struct request *request)
{
    void *names = nullptr;
    AUTO_FREE char *listed = xstrdup(filter->listed.size ? (const char *)filter->listed.data : "");
    for (char *rest = listed, *name; (name = strtok_r(rest, "," BLANKS, &rest));)
        variables_add(&names, name);
    struct buffer passed = {};
    for (char **setting = environ; setting && *setting; setting++) {
        count_bytes(request, strlen(*setting) + 1);
        if ((variables_find(&names, *setting) != nullptr) == (filter->passing == PASS_LISTED))
            buffer_append(&passed, *setting, strlen(*setting) + 1);
    }
    variables_free(names);
    count_bytes(request, request->run.settings.size);
    ProtobufCBinaryData environment = overlay_settings(as_block(&passed), as_block(&request->run.settings));
    buffer_free(&passed);
    return environment;
}

ProtobufCBinaryData run_environment(struct request *request)
{
    return environment_under(&request->run, request);
}

void set_app_environment(App *app, struct request *request, const struct part *part)
{
    const struct scope *scope = &part->scope;
    bool run_filters = request->run.passing > PASS_ALL;
    app->own_environment = scope->passing > PASS_ALL || (scope->passing == PASS_ALL && run_filters);
    ProtobufCBinaryData passed = app->own_environment ? environment_under(scope, request) : (ProtobufCBinaryData){};
    app->environment = overlay_settings(passed, as_block(&scope->settings));
    free(passed.data);
}
