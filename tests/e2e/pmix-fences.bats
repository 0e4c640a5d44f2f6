#!/usr/bin/env bats
# PMIx fences, with libpmix's own client.

source "$BATS_TEST_DIRNAME/helpers.bash"

@test "a fence that another node stays away from ends at its PMIX_TIMEOUT, and the ranks meet later" {
    [[ -x $HYDRAD_PREFIX/libexec/hydrad/hydrad-pmix ]] || skip "hydrad was built without libpmix"
    start_cluster 2
    for manner in all late pair; do
        rm -f timed-out passed
        third=()
        [[ $manner != pair ]] || third=('2 SUCCESS')
        launch -hosts node1:1,node2:2 -n $((2 + ${#third[@]})) "$programs/pmix-fence" $manner
        expect_success
        expect_out '0 timed out' {0,0,1,1}' SUCCESS' "${third[@]}"
    done
}
