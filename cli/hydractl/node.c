/* The verbs that change a node: drain, resume and reload. */
#include "fold.h"
#include "hydractl.h"

#include <argz.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static int set_drain(const struct command *command, char *reason)
{
    Drain drain = DRAIN__INIT;
    drain.reason = reason;
    AUTO_ANSWERS struct answers answers = ask(&command->hosts, REQUEST(DRAIN, drain, &drain), REPLY__BODY__NOT_SET);
    for (size_t i = 0; command->json && i < answers.count; i++)
        if (!answers.list[i].refusal)
            print_json(json_pack("{so sb}", "host", json_text(answers.list[i].host), "drained", *reason != '\0'));
    return finish_answers(command, &answers);
}

int verb_drain(int argc, char **argv)
{
    AUTO_COMMAND struct command command;
    parse_command(&command, argc, argv, INT_MAX, nullptr, nullptr, nullptr);
    AUTO_FREE char *reason = nullptr;
    size_t size;
    if (argz_create(command.operands, &reason, &size) != 0)
        abort();
    argz_stringify(reason, size, ' ');
    if (!size || !reason[strspn(reason, " \t")])
        usage_error("give a reason, which refused users will see: hydractl drain 'replacing a DIMM'");
    return set_drain(&command, reason);
}

int verb_resume(int argc, char **argv)
{
    AUTO_COMMAND struct command command;
    parse_command(&command, argc, argv, 0, nullptr, nullptr, nullptr);
    return set_drain(&command, "");
}

int verb_reload(int argc, char **argv)
{
    AUTO_COMMAND struct command command;
    parse_command(&command, argc, argv, 0, nullptr, nullptr, nullptr);
    AUTO_ANSWERS struct answers answers =
        ask(&command.hosts, REQUEST(RELOAD, reload, &(StatusRequest)STATUS_REQUEST__INIT), REPLY__BODY_RELOADED);
    AUTO_FOLD struct fold keys = {};
    for (const struct answer *answer = answers.list; answer < answers.list + answers.count; answer++) {
        if (answer->refusal)
            continue;
        json_t *names = json_array();
        for (size_t i = 0; i < answer->reply->reloaded->n_need_restart; i++) {
            fold_add(&keys, answer->host, answer->reply->reloaded->need_restart[i]);
            json_array_append_new(names, json_text(answer->reply->reloaded->need_restart[i]));
        }
        if (command.json)
            print_json(json_pack("{so sO}", "host", json_text(answer->host), "need_restart", names));
        json_decref(names);
    }
    for (size_t i = 0; i < keys.count; i++) {
        AUTO_FREE char *hosts = alike_hosts(keys.groups[i]);
        complain("%s: the new %s takes a restart (systemctl restart hydrad), which leaves runs alone", hosts,
                 keys.groups[i]->text);
    }
    return finish_answers(&command, &answers);
}
