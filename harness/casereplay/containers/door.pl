# The door of a cell. It carries connections from the cell's loopback over its standard input and output.
# tunnel.py is the other end, and describes the frames. This uses perl-base alone, which every Debian image has.
use strict;
use warnings;
use Fcntl qw(F_SETFL O_NONBLOCK);
use Socket;

my ($port, $most_connections, $most_bytes, $window) = @ARGV;
my %connections;
my ($received, $last_id, $finishing) = ('', 0, 0);

$SIG{PIPE} = 'IGNORE';
binmode STDIN;
binmode STDOUT;

# This may block, since the worker never stops reading.
sub tell_worker {
    my ($kind, $id, $data) = @_;
    my $frame = pack 'a N N/a*', $kind, $id, $data // '';
    while (length $frame) {
        my $sent = syswrite STDOUT, $frame or exit;
        substr $frame, 0, $sent, '';
    }
}

sub hear_worker {
    # The worker has gone. The cell's processes live under this container's init, so they end with it.
    sysread STDIN, $received, 4 * $most_bytes, length $received or exit;
    while (length $received >= 9) {
        my ($kind, $id, $size) = unpack 'a N N', $received;
        last if length $received < 9 + $size;
        my $data = substr substr($received, 0, 9 + $size, ''), 9;
        $finishing = 1 if $kind eq 'F';
        my $connection = $connections{$id} or next;
        if    ($kind eq 'D') { push @{ $connection->{pending} }, $data unless $connection->{deaf} }
        elsif ($kind eq 'A') { $connection->{credit}++ }
        elsif ($kind eq 'E') { $connection->{ending} = 1 }
        elsif ($kind eq 'X') { $connection->{closing} = 1 }
    }
}

sub admit {
    accept my $socket, shift or return;
    binmode $socket;
    fcntl $socket, F_SETFL, O_NONBLOCK;
    setsockopt $socket, Socket::IPPROTO_TCP(), Socket::TCP_NODELAY(), 1;
    $connections{ ++$last_id } = { socket => $socket, pending => [], credit => $window, reading => 1 };
    tell_worker 'O', $last_id;
}

sub hear_agent {
    my ($id, $connection) = @_;
    my $size = sysread $connection->{socket}, my $data, $most_bytes;
    return if !defined $size && $!{EAGAIN};
    if ($size) { $connection->{credit}--;    tell_worker 'D', $id, $data }
    else       { $connection->{reading} = 0; tell_worker 'E', $id }
}

sub tell_agent {
    my ($id, $connection) = @_;
    my $pending = $connection->{pending};
    my $sent    = syswrite $connection->{socket}, $pending->[0];
    if (defined $sent) {
        substr $pending->[0], 0, $sent, '';
        if (!length $pending->[0]) { shift @$pending; tell_worker 'A', $id }
    }
    elsif (!$!{EAGAIN}) {
        @$pending = ();
        $connection->{deaf} = 1;
        tell_worker 'X', $id;
    }
}

socket my $listener, PF_INET, SOCK_STREAM, 0 or die "socket: $!\n";
# The kernel's buffers count against the door's memory, and an agent could otherwise make them grow.
setsockopt $listener, SOL_SOCKET, $_, 2 * $most_bytes for SO_RCVBUF, SO_SNDBUF;
bind $listener, pack_sockaddr_in($port, INADDR_LOOPBACK) or die "bind: $!\n";
listen $listener, 4 * $most_connections or die "listen: $!\n";
fcntl $listener, F_SETFL, O_NONBLOCK;
tell_worker 'R', 0;

while (1) {
    my ($readable, $writable) = ('', '');
    vec($readable, fileno STDIN, 1) = 1;
    # Connections past the cap wait their turn in the listener's queue.
    vec($readable, fileno $listener, 1) = 1 if keys %connections < $most_connections;
    for my $connection (values %connections) {
        my $file = fileno $connection->{socket};
        vec($readable, $file, 1) = 1 if $connection->{reading} && $connection->{credit} && !$connection->{closing};
        vec($writable, $file, 1) = 1 if @{ $connection->{pending} };
    }
    my $ready = select $readable, $writable, undef, $finishing && !%connections ? 0 : undef;
    next if $ready < 0;
    if (!$ready) { $finishing = 0; tell_worker 'F', 0; next }

    hear_worker if vec $readable, fileno STDIN, 1;
    for my $id (keys %connections) {
        my $connection = $connections{$id};
        my $file       = fileno $connection->{socket};
        hear_agent $id, $connection if vec $readable, $file, 1;
        tell_agent $id, $connection if vec $writable, $file, 1;
        next if @{ $connection->{pending} };
        shutdown $connection->{socket}, 1 if delete $connection->{ending};
        delete $connections{$id} if $connection->{closing};
    }
    admit $listener if vec $readable, fileno $listener, 1;
}
