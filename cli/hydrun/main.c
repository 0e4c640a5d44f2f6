/* hydrun: the root of a run's tree. */
#include "run.h"

int main(int argc, char **argv)
{
    static struct run run = { .findings = FINDINGS__INIT, .front_end = &hydrun_front_end };
    run_prepare("hydrun");
    plan_make(&run.plan, argc, argv);
    return run_to_end(&run);
}
