/* What hydractl has asked, through the hydrad and the shepherd of one of the run's nodes. */
#include "shepherd.h"
#include "sight.h"
#include "survey.h"
#include "text.h"

#include <pwd.h>
#include <stdlib.h>

struct errand {
    const struct node *node;
    uint64_t ticket;
};

static void answer(const struct node *node, uint64_t ticket, const Sight *sight)
{
    AUTO_MESSAGE Outcome *outcome = outcome_new(ticket, node->plan->index, sight);
    tree_broadcast(node->run->tree, DOWN(OUTCOME, outcome, outcome));
}

static void on_surveyed(void *context, Sight *sight)
{
    AUTO_FREE struct errand *errand = context;
    answer(errand->node, errand->ticket, sight);
    message_free(sight);
}

static Interruption *interruption_by(const Order *order, int signal)
{
    const struct passwd *user = getpwuid(order->sender->uid);
    AUTO_FREE char *who =
        user ? xasprintf("%s (uid %u)", user->pw_name, user->pw_uid) : xasprintf("uid %u", order->sender->uid);
    AUTO_FREE char *name = format_signal(signal);
    Interruption *interruption = message_new(&interruption__descriptor);
    interruption->signal = signal;
    interruption->sender = message_copy(order->sender);
    interruption->sender->command = xstrdup("hydractl");
    if (order->what_case == ORDER__WHAT_KILL)
        interruption->order = xasprintf("%s with hydractl kill%s%s", who, *order->kill ? ": " : "", order->kill);
    else
        interruption->order = xasprintf("%s with hydractl signal %s", who, name);
    return interruption;
}

static void end_run(struct run *run, const Order *order, int signal)
{
    bool is_cause = !run->failed && !run->findings.interruption;
    run->awaited++; /* or calling off a launch would conclude the run before its cause is noted */
    if (order->what_case == ORDER__WHAT_KILL)
        run_fail(run);
    else if (signal == SIGKILL)
        run_kill(run);
    else
        run_pass_ending_signal(run, signal);
    /* After the ranks have been told, since a name service may be slow. */
    if (is_cause)
        run->findings.interruption = interruption_by(order, signal);
    if (!--run->awaited)
        conclude_now(run); /* at most a reader of the output is being waited for */
}

void orders_obey(const struct node *node, const Order *order)
{
    struct run *run = node->run;
    if (!order->sender)
        return;
    if (order->what_case == ORDER__WHAT_LOOK) {
        struct errand errand = { node, order->ticket };
        survey_start(run, order->look->depth, SURVEY_PATIENCE, on_surveyed, xmemdup(&errand, sizeof errand));
    } else if (order->what_case == ORDER__WHAT_KILL) {
        end_run(run, order, SIGTERM);
    } else if (order->what_case == ORDER__WHAT_SIGNAL) {
        int signal = (int)order->signal;
        answer(node, order->ticket, nullptr);
        if (signal == SIGKILL || signal_asks_to_end(signal))
            end_run(run, order, signal);
        else
            tree_broadcast(run->tree, DOWN(SIGNAL, signal, AMOUNT(signal)));
    }
}
