/* Reading the configuration again, on SIGHUP or on request. A file with a mistake in it changes nothing. */
#include "admission.h"
#include "clients.h"
#include "journal.h"
#include "operate.h"

#include <stdlib.h>

static struct {
    struct daemon *daemon;
    const char *path;
    struct settings first; /* as the file was at start-up; only its keys that need a restart are still valid */
    struct settings next;
    char *complaint, *next_complaint;
    char *need_restart[MAX_FIXED_KEYS];
    size_t need_restart_count;
    bool reading, again;
    struct wait_queue askers;
} reload;

const char *reload_complaint(void)
{
    return reload.complaint;
}

static void apply(void)
{
    reload.need_restart_count = settings_fixed_changes(&reload.first, &reload.next, reload.need_restart);
    settings_swap_reloadable(&reload.daemon->settings, &reload.next);
    admission_reconsider();
    journal_print(LOG_INFO, "reloaded the configuration");
    for (size_t i = 0; i < reload.need_restart_count; i++)
        journal_print(LOG_WARNING, "%s has changed, which takes a restart", reload.need_restart[i]);
    events_note("reloaded", 0, 0, "the configuration was read again");
}

static void start_reading(void);

static void read_in_task(void *)
{
    reload.next_complaint = settings_load(&reload.next, reload.path);
}

static void was_read(void *)
{
    free(reload.complaint);
    reload.complaint = reload.next_complaint;
    if (reload.complaint)
        journal_print(LOG_ERR, "%s; the old settings stay", reload.complaint);
    else
        apply();
    settings_free(&reload.next);
    reload.next = (struct settings){};
    reload.reading = false;
    if (reload.again)
        start_reading();
    else
        wake_all(&reload.askers);
}

/* One that is under way may have read the file before its last change. */
static void start_reading(void)
{
    reload.again = reload.reading;
    if (reload.reading)
        return;
    reload.reading = true;
    int result = task_start(reload.daemon->loop, read_in_task, was_read, nullptr);
    if (result == 0)
        return;
    reload.reading = false;
    free(reload.complaint);
    reload.complaint = xasprintf("cannot read the configuration now: %s", strerror(-result));
    journal_print(LOG_ERR, "%s", reload.complaint);
    wake_all(&reload.askers);
}

static void send_result(void *context)
{
    struct client *client = context;
    Reloaded reloaded = RELOADED__INIT;
    reloaded.need_restart = reload.need_restart;
    reloaded.n_need_restart = reload.need_restart_count;
    if (reload.complaint)
        client_refuse(
            client, refusal_new(REFUSAL__REASON__BAD_REQUEST, "hydrad keeps its old settings", "%s", reload.complaint));
    else
        CLIENT_ANSWER(client, RELOADED, reloaded, &reloaded);
}

void answer_reload(struct client *client)
{
    wait_on(&client->wait, &reload.askers, send_result, client);
    start_reading();
}

static void on_hangup(void *, const struct signalfd_siginfo *)
{
    start_reading();
}

void reload_init(struct daemon *daemon, const char *path)
{
    reload.daemon = daemon;
    reload.path = path;
    reload.first = daemon->settings;
    TAILQ_INIT(&reload.askers);
    static struct signal_reader hangups = { on_hangup, nullptr };
    signal_reader_add(&hangups, daemon->loop, SIGHUP);
}
