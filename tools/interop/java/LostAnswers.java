import java.io.IOException;
import java.util.concurrent.atomic.AtomicBoolean;
import javax.jms.MessageProducer;
import javax.jms.Session;
import javax.jms.XAConnection;
import javax.jms.XASession;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQXAConnectionFactory;
import org.apache.activemq.command.Response;
import org.apache.activemq.transport.TransportFilter;
import org.apache.activemq.transport.tcp.TcpTransport;

/** A failover client repeats a request that took effect, because the connection broke before its answer came. */
final class LostAnswers extends Cases {
  /** Swallows the next answer and breaks the connection. The result tells whether that has happened. */
  private static AtomicBoolean loseNextAnswer(ActiveMQConnection connection) {
    AtomicBoolean lost = new AtomicBoolean();
    TcpTransport socket = connection.getTransport().narrow(TcpTransport.class);
    TransportFilter filter = new TransportFilter(socket) {
      @Override
      public void onCommand(Object command) {
        if (command instanceof Response && !lost.getAndSet(true)) {
          onException(new IOException("the answer was lost"));
        } else {
          super.onCommand(command);
        }
      }
    };
    filter.setTransportListener(socket.getTransportListener());
    socket.setTransportListener(filter);
    return lost;
  }

  public void sendIsStoredOnce() throws Exception {
    ActiveMQConnection connection = open(new ActiveMQConnectionFactory("failover:(" + url("") + ")"));
    Session session = session(connection, Session.AUTO_ACKNOWLEDGE);
    MessageProducer producer = session.createProducer(queue());
    AtomicBoolean lost = loseNextAnswer(connection);
    producer.send(session.createTextMessage("once"));
    equal(true, lost.get());
    drain(queue(), "once");
  }

  /** The client repeats only what followed a branch's latest start. */
  public void resumedBranchIsNotCommittedInPart() throws Exception {
    ActiveMQConnection connection = open(new ActiveMQXAConnectionFactory("failover:(" + url("") + ")"));
    XASession session = ((XAConnection) connection).createXASession();
    XAResource resource = session.getXAResource();
    MessageProducer producer = session.createProducer(queue());
    Branch branch = new Branch(name);
    branch.run(resource, XAResource.TMNOFLAGS, XAResource.TMSUSPEND, () -> producer.send(session.createTextMessage("first half")));
    branch.run(resource, XAResource.TMRESUME, XAResource.TMSUCCESS, () -> producer.send(session.createTextMessage("second half")));
    loseNextAnswer(connection);
    session.createConsumer(topic()).close();
    equal(XAException.XA_RBROLLBACK, refused(XAException.class, () -> resource.prepare(branch)).errorCode);
    drain(queue());
  }

  /** Each would repeat its own part of a shared branch, and perhaps to another instance. */
  public void failoverConnectionsShareNoBranch() throws Exception {
    String failover = "failover:(" + url("") + ")";
    equal(false, Xa.open(this, failover).getXAResource().isSameRM(Xa.open(this, failover).getXAResource()));
  }

  public void prepareAndCommitTakeEffectOnce() throws Exception {
    ActiveMQConnection connection = open(new ActiveMQXAConnectionFactory("failover:(" + url("") + ")"));
    XASession session = ((XAConnection) connection).createXASession();
    XAResource resource = session.getXAResource();
    Branch branch = new Branch(name);
    branch.run(resource, () -> send(session, queue(), "once"));
    AtomicBoolean prepareLost = loseNextAnswer(connection);
    equal(XAResource.XA_OK, resource.prepare(branch));
    equal(true, branch.isInDoubt(resource));
    AtomicBoolean commitLost = loseNextAnswer(connection);
    resource.commit(branch, false);
    equal(true, prepareLost.get() && commitLost.get());
    equal(false, branch.isInDoubt(resource));
    drain(queue(), "once");
  }
}
