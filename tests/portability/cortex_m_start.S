/* The least that starts newlib on a Cortex-M4F: a vector table, and the FPU turned on. */
        .syntax unified
        .thumb

        .section .vectors, "a"
        .word 0x20400000        /* The stack: the end of the MPS2 board's second SRAM. */
        .word reset

        .text
        .thumb_func
reset:  ldr r0, =0xE000ED88     /* CPACR: full access to coprocessors 10 and 11. */
        ldr r1, =0x00F00000
        str r1, [r0]
        dsb
        isb
        b _start
