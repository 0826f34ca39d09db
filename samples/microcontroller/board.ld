/* Only as much of the board's memory as a small microcontroller has. */
MEMORY {
  FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 128K
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 64K
}

ENTRY(start)

SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } >FLASH
  .ARM.exidx : { *(.ARM.exidx*) } >FLASH
  .data : { data_start = .; *(.data*) data_end = .; } >RAM AT>FLASH
  .bss : { bss_start = .; *(.bss*) *(COMMON) bss_end = .; } >RAM
  data_image = LOADADDR(.data);
  end = bss_end; /* Newlib's heap, for printf's buffer. */
  stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
