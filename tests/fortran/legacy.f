! mpif.h in fixed form: common blocks, strings, and the calls of MPI-1.
      program legacy
      implicit none
      include 'mpif.h'
      integer rank, total, ierr, key, copy, value, indx, length
      integer requests(2), status(MPI_STATUS_SIZE), pairs, extent
      integer lengths(2), starts(2)
      character*12 name
      logical found
      external scale_attr

      call MPI_Init(ierr)
      call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
      total = rank + 1
      call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM,
     &                   MPI_COMM_WORLD, ierr)
      if (total .ne. 3) stop 1

      requests(1) = MPI_REQUEST_NULL
      call MPI_Irecv(value, 1, MPI_INTEGER, MPI_ANY_SOURCE, 5,
     &               MPI_COMM_WORLD, requests(2), ierr)
      call MPI_Send(rank, 1, MPI_INTEGER, 1 - rank, 5, MPI_COMM_WORLD,
     &              ierr)
      call MPI_Waitany(2, requests, indx, status, ierr)
      if (indx .ne. 2 .or. status(MPI_SOURCE) .ne. value) stop 2
      call MPI_Waitany(2, requests, indx, MPI_STATUS_IGNORE, ierr)
      if (indx .ne. MPI_UNDEFINED) stop 3
      if (any(MPI_STATUS_IGNORE .ne. 0)) stop 4

      call MPI_Attr_get(MPI_COMM_WORLD, MPI_TAG_UB, value, found, ierr)
      if (.not. found .or. value .lt. 32767) stop 5
      call MPI_Keyval_create(scale_attr, MPI_NULL_DELETE_FN, key, 2,
     &                       ierr)
      call MPI_Attr_put(MPI_COMM_WORLD, key, -21, ierr)
      call MPI_Comm_dup(MPI_COMM_WORLD, copy, ierr)
      call MPI_Attr_get(copy, key, value, found, ierr)
      if (value .ne. -42) stop 6

      call MPI_Comm_set_name(copy, ' copy   ', ierr)
      name = 'xxxxxxxxxxxx'
      call MPI_Comm_get_name(copy, name, length, ierr)
      if (name .ne. ' copy' .or. length .ne. 5) stop 7

      lengths = 1
      starts = (/ 0, 16 /)
      call MPI_Type_hindexed(2, lengths, starts, MPI_REAL, pairs, ierr)
      call MPI_Type_extent(pairs, extent, ierr)
      if (extent .ne. 20) stop 8
      if (MPI_Wtick() .le. 0 .or. MPI_Wtick() .gt. 1) stop 9

      call MPI_Finalize(ierr)
      if (rank .eq. 0) print '(a)', 'passed'
      end

      subroutine scale_attr(comm, key, factor, old, new, keep, ierr)
      implicit none
      integer comm, key, factor, old, new, ierr
      logical keep
      new = factor * old
      keep = .true.
      ierr = 0
      end
