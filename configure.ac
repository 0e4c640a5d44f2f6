AC_INIT([hydrad], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
dnl The fuzz targets are built with clang.
AC_PREPROC_IFELSE([AC_LANG_SOURCE([[#if __GNUC__ < 16 && __clang_major__ < 22
#error
#endif]])], [], [AC_MSG_ERROR([$CC is too old; put GCC 16 or later on the PATH, or name it with CC=])])
AC_SUBST([ARFLAGS], [cr])
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_AWK
AC_REQUIRE_AUX_FILE([tap-driver.sh])

AC_CHECK_PROG([PROTOC_C], [protoc-c], [protoc-c])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c is missing; scripts/install-packages installs it])])

PKG_CHECK_MODULES([SYSTEMD], [libsystemd >= 239])
PKG_CHECK_MODULES([EVENT], [libevent_core >= 2.1.8])
PKG_CHECK_MODULES([PROTOBUF], [libprotobuf-c >= 1.3])
PKG_CHECK_MODULES([SODIUM], [libsodium >= 1.0.14])
PKG_CHECK_MODULES([MUNGE], [munge])
PKG_CHECK_MODULES([JANSSON], [jansson])
PKG_CHECK_MODULES([INIH], [inih])
PKG_CHECK_MODULES([HWLOC], [hwloc >= 2.1])
PKG_CHECK_MODULES([BSD], [libbsd])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

AC_ARG_WITH([bpf], AS_HELP_STRING([--without-bpf], [do not witness signals through libbpf]), [], [with_bpf=check])
have_bpf=no
AS_IF([test "$with_bpf" != no], [
    AC_CHECK_PROG([CLANG], [clang-22], [clang-22])
    AS_IF([test -n "$CLANG"], [PKG_CHECK_MODULES([BPF], [libbpf >= 0.5], [have_bpf=yes], [:])])
])
AS_IF([test "$with_bpf,$have_bpf" = yes,no], [AC_MSG_ERROR([--with-bpf needs libbpf and clang-22])])
AS_IF([test "$have_bpf" = yes], [AC_DEFINE([HAVE_BPF], [1], [Signals are witnessed through libbpf.])])
AM_CONDITIONAL([HAVE_BPF], [test "$have_bpf" = yes])

AC_ARG_WITH([libdw], AS_HELP_STRING([--without-libdw], [do not read the stacks of ranks]), [], [with_libdw=check])
have_dw=no
AS_IF([test "$with_libdw" != no], [PKG_CHECK_MODULES([DW], [libdw], [have_dw=yes], [:])])
AS_IF([test "$with_libdw,$have_dw" = yes,no], [AC_MSG_ERROR([--with-libdw needs libdw])])
AS_IF([test "$have_dw" = no], [AC_MSG_WARN([without libdw, a rank that skips MPI_Finalize can leave its run hanging])])
AM_CONDITIONAL([HAVE_DW], [test "$have_dw" = yes])

AC_ARG_WITH([pmix], AS_HELP_STRING([--without-pmix], [do not serve PMIx, which Open MPI needs]), [], [with_pmix=check])
have_pmix=no
AS_IF([test "$with_pmix" != no], [PKG_CHECK_MODULES([PMIX], [pmix >= 4.2], [have_pmix=yes], [:])])
AS_CASE([$with_pmix,$have_pmix], [yes,no], [AC_MSG_ERROR([--with-pmix needs libpmix 4.2 or later])],
        [check,no], [AC_MSG_WARN([without libpmix 4.2 or later, Open MPI programs are refused])],
        [*,yes], [AC_DEFINE_UNQUOTED([LIBPMIX_VERSION], ["$($PKG_CONFIG --modversion pmix)"], [If it is there.])])
AM_CONDITIONAL([HAVE_PMIX], [test "$have_pmix" = yes])

AC_ARG_WITH([slurm], AS_HELP_STRING([--with-slurm@<:@=PREFIX@:>@], [build the Slurm plugin, against the Slurm in PREFIX]), [],
            [with_slurm=check])
have_slurm=no
AS_CASE([$with_slurm], [/*], [SLURM_CFLAGS="-I$with_slurm/include" SLURM_LIBS="-L$with_slurm/lib -L$with_slurm/lib64"])
AS_IF([test "$with_slurm" != no], [
    saved_CPPFLAGS=$CPPFLAGS CPPFLAGS="$CPPFLAGS $SLURM_CFLAGS"
    AC_CHECK_HEADER([slurm/spank.h], [have_slurm=yes SLURM_LIBS="$SLURM_LIBS -lslurm"])
    CPPFLAGS=$saved_CPPFLAGS
])
AS_IF([test "$have_slurm" = no && test "$with_slurm" != no && test "$with_slurm" != check],
      [AC_MSG_ERROR([--with-slurm needs Slurm's headers])])
AC_SUBST([SLURM_CFLAGS])
AC_SUBST([SLURM_LIBS])
AM_CONDITIONAL([HAVE_SLURM], [test "$have_slurm" = yes])

AC_CHECK_PROG([SCDOC], [scdoc], [scdoc])
AS_IF([test -z "$SCDOC"], [AC_MSG_WARN([without scdoc, there are no man pages])])
AM_CONDITIONAL([HAVE_SCDOC], [test -n "$SCDOC"])

AC_ARG_WITH([systemdsystemunitdir], AS_HELP_STRING([--with-systemdsystemunitdir=DIR], [where the units go]), [],
            [with_systemdsystemunitdir='${prefix}/lib/systemd/system'])
AC_SUBST([systemdsystemunitdir], [$with_systemdsystemunitdir])

AC_ARG_ENABLE([werror], AS_HELP_STRING([--enable-werror], [make compiler warnings errors]))
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
