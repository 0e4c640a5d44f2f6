/* The end of a run: explaining it, sweeping up, and closing the record. Each of these may free the run. */
#pragma once

#include "runs.h"

/* For process_watch(). */
void run_shepherd_ended(void *context);
/* The first verdict stands. `run` is NULL for a stored record. */
bool record_conclude(struct run *run, RunRecord *record, const Verdict *verdict);
void run_disconnected(struct run *run);
void run_sweep(struct run *run);
void run_stop_lingering(struct run *run);
/* Its job has ended. */
void run_kill(struct run *run);

/* Takes `loss`, and counts the ranks as casualties. */
void record_loss(RunRecord *record, Loss *loss);
